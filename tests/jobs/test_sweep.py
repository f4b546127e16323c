import os
import random
import signal
import socket
from dataclasses import asdict
from functools import partial
from html import unescape
from pathlib import Path

import numpy as np
import pytest

import dmctrl
from dmctrl.core.worker import Worker
from dmctrl.jobs.running import run_in_process
from dmctrl.jobs.sweeps.values import draws, values_of
from helpers import cli_json, wait_until

VARY = {"model.parameters.N": "9:11:50", "sim.seed": "1:2:2"}
# Converging the rig anew for each tension would take most of the time, and show nothing of a sweep.
GRID = ["lab_string", "--set=model.grid.nodes=7", "--set=sim.refine=1", "--duration=0.01", "--controller=none"]
GRID += [f"--vary={key}={values}" for key, values in VARY.items()]


def small_sweep(output, vary, keys=None, **options):
    rig = dmctrl.load_rig("lab_string", {"model.grid.nodes": 7, "sim.refine": 1, **(keys or {})})
    return dmctrl.sweep(rig, output, vary=vary, **{"duration": 0.01, "controller": "none", **options})


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"sim.faults": {"drop": 0.03, "corrupt": 0.03, "duplicate": 0.03, "delay": 0.03}},
        {"sim.faults.unplug": 0.05},
        {"sim.faults.reboot": 0.05},
        {"control.observer": "exact"},
    ],
    ids=["noise", "frames", "unplug", "reboot", "exact"],
)
def test_in_process_equals_the_serial_port(keys):
    rig = dmctrl.load_rig("lab_string", {"model.grid.nodes": 11, "control.modes": 3, **keys})

    def figures(run):
        try:
            result = run()
        except dmctrl.FaultError as fault:
            result = fault.result
        return asdict(result) | {"compute_us": None, "fault": result.fault is None}

    direct = figures(lambda: run_in_process(rig, None, None, 0.1))
    assert direct == figures(lambda: dmctrl.run(rig, duration=0.1, lockstep=True))


def test_100_cases_locally_resumed_and_on_dask(start):
    side = Path("resumed.csv.progress")
    for stop, code, lines in ((signal.SIGINT, 130, 10), (signal.SIGKILL, -9, 30)):
        process = start("sweep", *GRID, "-o", "resumed.csv")
        wait_until(lambda lines=lines: side.exists() and side.read_text().count("\n") > lines)
        process.send_signal(stop)
        _, errors = process.communicate(timeout=60)  # the workers share its stderr, so this waits for them too
        assert (process.returncode, "same sweep resumes" in errors) == (code, stop == signal.SIGINT)
        assert not Path("resumed.csv").exists()
    os.truncate(side, side.stat().st_size - 9)
    with pytest.raises(dmctrl.InputError, match="another sweep"):
        small_sweep("resumed.csv", VARY, {"control.delay": 3})
    result = cli_json("sweep", *GRID, "-o", "resumed.csv")
    assert (30 <= result["resumed"] < 100, result["failed"], side.exists()) == (True, 0, False)
    table = Path("resumed.csv").read_text()
    assert len({line.split(",")[4] for line in table.splitlines()[1:]}) >= 50

    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    options = {"n_workers": 2, "threads_per_worker": 1, "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(**options, **loopback) as cluster:
        assert cli_json("sweep", *GRID, "-o", "dask.csv", "--scheduler", cluster.scheduler_address)["resumed"] == 0
    assert Path("dask.csv").read_text() == table


def test_a_fault_and_an_unstable_design_are_rows_beside_a_run_of_mpc():
    rig = dmctrl.load_rig("lab_string", {"model.grid.nodes": 11, "control.modes": 3, "control.cost.type": "energy"})
    vary = {"control.cost.c": [1000, 1e-9], "sim.faults.unplug": [1, 0.02]}
    rows = dmctrl.sweep(rig, "t.csv", vary=vary, duration=0.1)["rows"]
    assert [row["status"] for row in rows] == ["completed", "link", "no_solution", "no_solution"]
    alone = dmctrl.run(dmctrl.load_rig(rig.resolved(), {"control.cost.c": 1000}), duration=0.1, lockstep=True)
    assert rows[0]["energy_ratio"] == alone.energy_ratio


def test_a_bad_value_is_a_row_and_stays_text():
    options = {"vary": {"sim.seed": ["=cmd", "$\\x$\x1b<b>", 1]}, "duration": 0.01, "controller": "none", "jobs": 1}
    result = dmctrl.sweep(dmctrl.load_rig("lab_string"), "t.csv", plot="t.svg", **options)
    assert [row["status"] for row in result["rows"]] == ["invalid", "invalid", "completed"]
    assert "1,'=cmd,invalid" in Path("t.csv").read_text()
    assert "\x1b" not in Path("t.csv").read_text()
    assert r"$\x$\x1b<b>" in unescape(Path("t.svg").read_text(encoding="utf-8"))
    with pytest.raises(dmctrl.InputError, match="never replaces"):
        dmctrl.sweep(dmctrl.load_rig("lab_string"), "t.csv", **options)


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"control.horizn": "1,2"}, "Did you mean 'horizon'"),
        ({"sim.parameters.rh": "1,2"}, "Did you mean 'rho'"),
        ({"sim.seed": "1:2:99999999999"}, "100000 cases"),
        ({"sim.seed": "1:2"}, "no range"),
    ],
)
def test_refusals_leave_no_file(vary, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.sweep(dmctrl.load_rig("lab_string"), "t.csv", vary=vary, duration=1)
    assert not list(Path().iterdir())


def test_values_read_back():
    stream = random.Random(0)
    for _ in range(300):
        values = [stream.uniform(-1, 1) * 10.0 ** stream.randint(-9, 9) for _ in range(stream.randint(2, 6))]
        assert values_of("k", ",".join(map(repr, values))) == values
        spaced = values_of("k", f"{values[0]}:{values[1]}:{len(values)}")
        np.testing.assert_allclose(spaced, np.linspace(*values[:2], len(values)), rtol=1e-14)


def test_draws_are_seeded_and_extend():
    laws = {"a": "uniform(9,11)", "b": "integers(1,3)"}
    assert draws(laws, 50, 1)[:20] == draws(laws, 20, 1) != draws(laws, 20, 2)
    assert {case["b"] for case in draws(laws, 50, 1)} == {1, 2, 3}


def test_a_worker_that_dies_is_a_row(monkeypatch):
    started = []

    class FirstDies(Worker):
        def __init__(self, module):
            super().__init__(module)
            started.append(self)
            if len(started) == 1:
                self._process.kill()

    monkeypatch.setattr("dmctrl.jobs.sweeps.pools.Worker", FirstDies)
    options = {"vary": {"sim.seed": [1, 2]}, "duration": 0.01, "controller": "none", "jobs": 1}
    rows = dmctrl.sweep(dmctrl.load_rig("lab_string"), "t.csv", **options)["rows"]
    assert [row["status"] for row in rows] == ["crashed", "completed"]


def test_an_unreachable_scheduler_is_refused(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("dmctrl.jobs.sweeps.pools._CONNECT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(dmctrl.InputError, match="no Dask scheduler answers"):
            small_sweep("t.csv", VARY, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")


def test_resuming_runs_a_crashed_case_again_and_refuses_an_edited_table_or_controller():
    def stop(done):
        if done == 1:
            raise KeyboardInterrupt

    def sweep(**options):
        keys = {"initial.displacement": "pluck.csv"}
        return small_sweep("t.csv", {"sim.seed": [1, 2]}, keys, controller="idle:Idle", jobs=1, **options)

    files = {"pluck.csv": "x,u\n0.3,0.001\n", "idle.py": "class Idle:\n    def update(self, _): return [0, 0]\n"}
    for name, text in files.items():
        Path(name).write_text(text)
    with pytest.raises(KeyboardInterrupt):
        sweep(progress=stop)
    for name, text in files.items():
        Path(name).write_text(text.replace("0]", "1]").replace("0.3", "0.4"))
        with pytest.raises(dmctrl.InputError, match="another sweep"):
            sweep()
        Path(name).write_text(text)
    side = Path("t.csv.progress")
    side.write_text(side.read_text().replace("completed", "crashed", 1) + '\n[7, {"status": ""}]\n[1, 2]')
    result = sweep()
    assert (result["resumed"], result["failed"]) == (1, 0)


def test_random_text_gives_values_or_a_message():
    chance, outcomes = random.Random(0), set()
    pieces = [*"019:,.-e[]{}&*'\"# \n\0)", "nan", "1e400", "uniform(", "integers(", "normal("]
    for _ in range(1000):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 6)))
        for read in (partial(values_of, "k", text), partial(draws, {"k": text}, 1, 0)):
            try:
                outcomes.add(bool(read()))
            except dmctrl.InputError as error:
                outcomes.add(str(error)[:6])
    assert outcomes == {True, "--vary", "--draw"}
