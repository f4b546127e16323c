"""A save that fails or is stopped leaves the earlier file, and nothing else. A plan that is not whole is refused."""

import contextlib
import fcntl
import io
import json
import os
import random
import resource
import signal
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure

import dmctrl
from dmctrl.files import cannot_write
from dmctrl.report.pictures import save_picture
from dmctrl.rig.file.copying import write_changed
from dmctrl.rig.sweeps.sweep_files import write_table
from helpers import cli


@pytest.fixture(scope="module")
def made():
    rig = dmctrl.load_rig("lab_string", {"model.grid.nodes": 5, "plan.steps": 6})
    plan, log = dmctrl.plan(rig), dmctrl.run_lockstep(rig, "none", duration=0.005)
    one_chart = replace(log, U=None, energy=None, meta=log.meta | {"actuators": [], "sensors": log.meta["sensors"][:1]})
    return SimpleNamespace(rig=rig, plan=plan, log=log, one_chart=one_chart, form=dmctrl.port_hamiltonian(rig))


SAVES = {
    "plan.npz": lambda made, path: made.plan.save(path),
    "plan.csv": lambda made, path: made.plan.save_csv(path),
    "export.csv": lambda made, path: made.log.save_csv(path),
    "figure.png": lambda made, path: save_picture(Figure, path),
    "run.gif": lambda made, path: dmctrl.plot(made.one_chart, path),
    "run.html": lambda made, path: dmctrl.plot(made.one_chart, path),
    "matrices.mat": lambda made, path: made.form.save(path),
    "matrices.npz": lambda made, path: made.form.save(path),
    "fitted.yaml": lambda made, path: write_changed(made.rig, {("model", "parameters", "N"): 9}, path, "Fitted."),
    "sweep.csv": lambda made, path: write_table(path, [{"case": number} for number in range(50)]),
}


@contextlib.contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def signal_at_the_first_write(number):
    """The kernel sends it as the first bytes reach any file in the working folder."""
    folder = os.open(".", os.O_RDONLY)
    try:
        fcntl.fcntl(folder, fcntl.F_SETSIG, number)
        fcntl.fcntl(folder, fcntl.F_NOTIFY, fcntl.DN_MODIFY)
        yield
    finally:
        os.close(folder)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("name", SAVES)
def test_no_room_and_ctrl_c_leave_the_earlier_file(made, name):
    SAVES[name](made, name)
    Path(name).write_bytes(earlier := Path(name).read_bytes() + b"earlier")
    with pytest.raises(dmctrl.InputError, match=f"{name}: cannot write.*another disk"), files_of_at_most(100):
        SAVES[name](made, name)
    assert contents() == {name: earlier}
    with pytest.raises(KeyboardInterrupt), signal_at_the_first_write(signal.SIGINT):
        SAVES[name](made, name)
    assert contents() == {name: earlier}


def test_sigterm_while_a_command_saves_leaves_the_earlier_file():
    Path("plan.npz").write_text("earlier")
    script = f"""
import fcntl, os, dmctrl.cli.main
fcntl.fcntl(folder := os.open(".", os.O_RDONLY), fcntl.F_SETSIG, {signal.SIGTERM:d})
fcntl.fcntl(folder, fcntl.F_NOTIFY, fcntl.DN_MODIFY)
dmctrl.cli.main.main()"""
    done = subprocess.run([sys.executable, "-c", script, "plan", "paper_sim2", "-o", "plan.npz"], capture_output=True)
    assert (done.returncode, done.stderr, contents()) == (143, b"", {"plan.npz": b"earlier"})


def test_a_full_disk_is_named():
    with pytest.raises(OSError, match="No space") as failure:
        Path("/dev/full").write_text("x")
    assert "the disk is full. Free some space" in str(cannot_write("plan.npz", failure.value))


def test_a_replaced_file_keeps_its_permissions_and_the_link_to_it(made):
    Path("private.npz").touch(0o600)
    Path("link.npz").symlink_to("private.npz")
    made.plan.save("link.npz")
    assert (Path("link.npz").is_symlink(), Path("private.npz").stat().st_mode & 0o777) == (True, 0o600)
    assert dmctrl.load_plan("private.npz").cost == made.plan.cost


@pytest.mark.parametrize("name", ["loop", "a\0b", "\ud800", "n" * 300, "."], ids=range(5))
def test_a_path_that_cannot_work_gets_a_message(made, name):
    Path("loop").symlink_to("loop")
    for use in (made.plan.save, dmctrl.load_plan):
        with pytest.raises(dmctrl.InputError):
            use(name)


@pytest.fixture
def entries(made):
    made.plan.save("plan.npz")
    with np.load("plan.npz") as stored:
        return dict(stored)


def test_a_plan_that_is_cut_foreign_or_newer_is_named_so(entries):
    Path("cut.npz").write_bytes(Path("plan.npz").read_bytes()[:-30])
    Path("text.npz").write_text("t,force\n")
    np.savez("foreign.npz", t=entries["t"])
    np.savez("newer.npz", format=2, meta="{}")
    causes = {"cut": "cut short", "text": "not an .npz", "foreign": "another program", "newer": "format 2.*Upgrade"}
    for name, cause in causes.items():
        with pytest.raises(dmctrl.InputError, match=f"^{name}.npz: .*{cause}"):
            dmctrl.load_plan(f"{name}.npz")


@pytest.mark.parametrize("key", ["model", "rig", "cost", "rest_energy", "sensors", "version", "period"])
def test_a_plan_that_lacks_what_a_report_needs_is_refused(entries, key):
    np.savez("plan.npz", **entries | {"meta": json.dumps(json.loads(str(entries["meta"])) | {key: None})})
    with pytest.raises(dmctrl.InputError, match="'meta' is damaged"):
        dmctrl.load_plan("plan.npz")


def test_a_plan_with_any_entry_damaged_loads_or_gives_a_message(entries):
    chance, outcomes = random.Random(0), set()
    with zipfile.ZipFile(io.BytesIO(Path("plan.npz").read_bytes())) as archive:
        whole = {name: archive.read(name) for name in archive.namelist()}
    for _ in range(200):
        victim = chance.choice(list(whole))
        at = chance.randrange(min(len(whole[victim]), 200))
        damaged = whole[victim][:at] + bytes([chance.choice(b"\0\xff9(,'UO")]) + whole[victim][at + 1 :]
        with zipfile.ZipFile("plan.npz", "w") as archive:
            for name, content in (whole | {victim: damaged}).items():
                archive.writestr(name, content)
        try:
            outcomes.add(dmctrl.load_plan("plan.npz").force.shape)
        except dmctrl.InputError:
            outcomes.add("refused")
    assert outcomes == {(6, 2), "refused"}


@pytest.mark.parametrize(
    ("command", "victim"),
    [
        ("export run.mcap -o", "other.mcap"),
        ("export run.mcap -o", "rig.YML"),
        ("plan paper_sim2 -o", "rig.yaml"),
        ("plan paper_sim2 -o new.npz --csv", "plan.npz"),
        ("simulate paper_sim2 -o", "measured.csv"),
        ("tune lab_string -o", "other.mcap"),
        ("run lab_string --duration 0.01 --log", "rig.yaml"),
        ("bench lab_string --log", "plan.npz"),
        ("export run.mcap -o", "measured.lvm"),
        ("matrices lab_string -o", "measured.mat"),
        ("matrices lab_string -o", "plan.npz"),
        ("firmware build arduino -o", "board.c"),
    ],
)
def test_an_output_never_replaces_a_file_of_another_kind(command, victim):
    Path(victim).write_text("a day's work")
    done = cli(*command.split(), victim)
    assert (done.returncode, "would be lost" in done.stderr) == (2, True)
    assert contents() == {victim: b"a day's work"}


def test_a_plans_table_never_replaces_one_that_the_rig_reads():
    Path("pluck.csv").write_text("x,u\n2,1\n")
    done = cli("plan", "paper_sim2", "--set", "initial.displacement=pluck.csv", "-o", "p.npz", "--csv", "pluck.csv")
    assert (done.returncode, "also uses" in done.stderr, contents()) == (2, True, {"pluck.csv": b"x,u\n2,1\n"})
