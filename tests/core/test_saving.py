"""A save that fails or is stopped leaves the earlier file, and nothing else. A plan that is not whole is refused."""

import contextlib
import fcntl
import io
import itertools
import json
import os
import random
import resource
import shutil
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
from scipy.io import savemat

import dmctrl
from dmctrl.core.files import Writer, cannot_write
from dmctrl.jobs.rows import write_table
from dmctrl.jobs.sweeps.journal import SWEEP
from dmctrl.rigfile.copying import write_changed
from dmctrl.viz.pictures import save_picture
from helpers import cli


@pytest.fixture(scope="module")
def results():
    rig = dmctrl.load_rig("lab_string", {"model.grid.nodes": 5, "plan.steps": 6})
    plan, log = dmctrl.plan(rig), dmctrl.run_lockstep(rig, "none", duration=0.005)
    one_chart = replace(log, U=None, energy=None, meta=log.meta | {"actuators": [], "sensors": log.meta["sensors"][:1]})
    return SimpleNamespace(rig=rig, plan=plan, log=log, one_chart=one_chart, form=dmctrl.port_hamiltonian(rig))


TEST = Writer("test")
SAVES = {
    "plan.npz": lambda results, path: results.plan.save(path),
    "plan.csv": lambda results, path: results.plan.save_csv(path),
    "export.csv": lambda results, path: results.log.save_csv(path),
    "figure.png": lambda results, path: save_picture(Figure, path, TEST),
    "run.gif": lambda results, path: dmctrl.plot(results.one_chart, path),
    "run.html": lambda results, path: dmctrl.plot(results.one_chart, path),
    "matrices.mat": lambda results, path: results.form.save(path),
    "matrices.npz": lambda results, path: results.form.save(path),
    "fitted.yaml": lambda results, path: write_changed(
        results.rig, {("model", "parameters", "N"): 9}, path, "Fitted.", TEST
    ),
    "sweep.csv": lambda results, path: write_table(path, [{"case": number} for number in range(50)], SWEEP),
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


@pytest.mark.parametrize("has_nameless_files", [True, False])
@pytest.mark.parametrize("name", SAVES)
def test_no_room_and_ctrl_c_leave_the_earlier_file(results, name, has_nameless_files, monkeypatch):
    if not has_nameless_files:
        monkeypatch.delattr(os, "O_TMPFILE")
    SAVES[name](results, name)
    earlier, inode = Path(name).read_bytes(), Path(name).stat().st_ino
    with pytest.raises(dmctrl.InputError, match=f"{name}: cannot write.*another disk"), files_of_at_most(100):
        SAVES[name](results, name)
    assert (contents(), Path(name).stat().st_ino) == ({name: earlier}, inode)
    with pytest.raises(KeyboardInterrupt), signal_at_the_first_write(signal.SIGINT):
        SAVES[name](results, name)
    assert (contents(), Path(name).stat().st_ino) == ({name: earlier}, inode)


@pytest.mark.parametrize(
    ("number", "has_nameless_files", "code"),
    [(signal.SIGTERM, False, 143), (signal.SIGHUP, False, 143), (signal.SIGHUP, True, 143), (signal.SIGKILL, True, -9)],
)
def test_a_signal_while_a_command_saves_leaves_only_the_earlier_file(results, number, has_nameless_files, code):
    results.plan.save("plan.npz")
    earlier = contents()
    script = f"""
import fcntl, os, dmctrl.cli.main
{"" if has_nameless_files else "del os.O_TMPFILE"}
fcntl.fcntl(folder := os.open(".", os.O_RDONLY), fcntl.F_SETSIG, {number:d})
fcntl.fcntl(folder, fcntl.F_NOTIFY, fcntl.DN_MODIFY)
dmctrl.cli.main.main()"""
    done = subprocess.run([sys.executable, "-c", script, "plan", "paper_sim2", "-o", "plan.npz"], capture_output=True)
    assert (done.returncode, done.stderr, contents()) == (code, b"", earlier)


def test_a_full_disk_is_named():
    with pytest.raises(OSError, match="No space") as failure:
        Path("/dev/full").write_text("x")
    assert "the disk is full. Free some space" in str(cannot_write("plan.npz", failure.value))


def test_a_replaced_file_keeps_its_permissions_and_the_link_to_it(results):
    Path("private.npz").touch(0o600)
    Path("link.npz").symlink_to("private.npz")
    results.plan.save("link.npz")
    assert (Path("link.npz").is_symlink(), Path("private.npz").stat().st_mode & 0o777) == (True, 0o600)
    assert dmctrl.load_plan("private.npz").cost == results.plan.cost


@pytest.mark.parametrize("name", ["loop", "a\0b", "\ud800", "n" * 300, "."], ids=range(5))
def test_a_path_that_cannot_work_gets_a_message(results, name):
    Path("loop").symlink_to("loop")
    for use in (results.plan.save, dmctrl.load_plan):
        with pytest.raises(dmctrl.InputError):
            use(name)


@pytest.fixture
def entries(results):
    results.plan.save("plan.npz")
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
        ("firmware build arduino -o", "thesis.zip"),
        ("firmware build uno -o", "bootloader.hex"),
        ("tune lab_string -o", "rig.yaml"),
        ("identify run.mcap --rig lab_string -o", "rig.yaml"),
        ("export run.mcap -o", "measured.csv"),
        ("export run.mcap -o", "notes"),
        ("plan paper_sim2 -o new.npz --csv", "measured.csv"),
        ("plan paper_sim2 -o", "own.npz"),
        ("plot run.mcap -o", "index.html"),
        ("check lab_string --plot", "paper.pdf"),
        ("identify run.mcap --plot", "photo.png"),
        ("sweep lab_string --vary sim.seed=1,2 --duration 0.01 -o new.csv --plot", "photo.png"),
        ("run lab_string --duration 0.01 --log", "notes.md"),
    ],
)
def test_an_output_never_replaces_a_users_file(command, victim):
    Path(victim).write_text("a day's work")
    done = cli(*command.split(), victim)
    assert (done.returncode, "would be lost" in done.stderr) == (2, True)
    assert contents() == {victim: b"a day's work"}


@pytest.mark.parametrize("name", SAVES)
def test_an_output_replaces_its_own_earlier_file_until_that_is_edited(results, name):
    SAVES[name](results, name)
    SAVES[name](results, name)
    if name.endswith(".npz"):
        with np.load(name) as stored:
            entries = dict(stored)
        np.savez(name, **entries, measured=[1.0])
    elif name.endswith(".mat"):
        with Path(name).open("r+b") as stream:
            stream.seek(0, os.SEEK_END)
            savemat(stream, {"measured": [1.0]})
    else:
        Path(name).write_bytes(Path(name).read_bytes() + b"# checked\n")
    edited = contents()
    with pytest.raises(dmctrl.InputError, match=f"^{name}: this file would be lost"):
        SAVES[name](results, name)
    assert contents() == edited


def test_no_command_replaces_the_output_of_another(results):
    archives = [results.plan.save, dmctrl.simulate(results.rig).save, results.form.save]
    pictures = [
        lambda path: dmctrl.plot(results.one_chart, path),
        lambda path: dmctrl.check(dmctrl.load_rig(results.rig, {"control": None, "sensors": None}), plot=path),
    ]
    for name, saves in {
        "a.npz": archives,
        "a.csv": [results.plan.save_csv, results.log.save_csv],
        "a.svg": pictures,
    }.items():
        for first, second in itertools.permutations(saves, 2):
            first(name)
            earlier = contents()
            with pytest.raises(dmctrl.InputError, match="would be lost"):
                second(name)
            assert contents() == earlier
            Path(name).unlink()


def test_a_plan_from_another_computer_may_be_planned_again(results):
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "plan-1.npz", "plan.npz")
    results.plan.save("plan.npz")
    assert dmctrl.load_plan("plan.npz").cost == results.plan.cost


def test_the_demo_does_not_replace_a_plan_in_its_folder(results):
    results.plan.save("plan.npz")
    earlier, done = contents(), cli("demo", "-o", ".")
    assert (done.returncode, "would be lost" in done.stderr, contents()) == (2, True, earlier)


def test_the_simulator_leaves_a_link_to_an_unplugged_board():
    Path("board").symlink_to("unplugged/ttyUSB0")
    done = cli("sim", "paper_sim2", "--link", "board", "--duration", 0.1)
    assert (done.returncode, Path("board").readlink().name) == (2, "ttyUSB0")


def test_a_plans_table_never_replaces_one_that_the_rig_reads():
    Path("pluck.csv").write_text("x,u\n2,1\n")
    done = cli("plan", "paper_sim2", "--set", "initial.displacement=pluck.csv", "-o", "p.npz", "--csv", "pluck.csv")
    assert (done.returncode, "also uses" in done.stderr, contents()) == (2, True, {"pluck.csv": b"x,u\n2,1\n"})
