"""Ctrl-C, Ctrl-Break and a closed window disarm and keep the log. .ci/under-wine runs these on Linux."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import dmctrl
from browsing import Listener, ask, order
from dmctrl_sim.board import TRACE_VARIABLE
from helpers import wait_for_samples

CTRL_C, CTRL_BREAK, CLOSE = 0, 1, 2
RIG = """
format: 1
link: {watchdog: 20}
model: {type: string, parameters: {rho: 0.1, N: 0.02}, grid: {length: 1, nodes: 11}, step: 0.05, damping: {mass: 3}}
actuators: {coil: {at: 0.3, limit: 0.4}}
sensors: {eye: {at: 0.3, range: 100}}
"""
PUSH = """
class Push:
    regulates = False

    def update(self, measurement):
        return [0.3]
"""
# No call closes a console, and Wine drops a Ctrl-Break. So this does as Windows would: it calls the handlers on a new
# thread, and after a close it ends the process when they return, or after 5 s. No worker may share that console.
WITH_AN_EVENT = """
import ctypes, os, threading, time
from dmctrl.cli.main import main

def sharing():
    return ctypes.windll.kernel32.GetConsoleProcessList((ctypes.c_ulong * 9)(), 9)

def deliver():
    while not os.path.isdir("event") or not (events := os.listdir("event")):
        time.sleep(0.05)
    if sharing() != at_first:
        os._exit(98)
    event = int(events[0])
    handlers = threading.Thread(target=ctypes.windll.kernelbase.CtrlRoutine, args=(event,), daemon=True)
    if event == 0:
        ctypes.windll.kernel32.GenerateConsoleCtrlEvent(event, 0)
    else:
        handlers.start()
    if event == 2:
        handlers.join(5)
        os._exit(99)

ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # a parent may have left Ctrl-C ignored
at_first = sharing()
threading.Thread(target=deliver, daemon=True).start()
main()
"""


@pytest.fixture
def in_own_console(monkeypatch):
    Path("rig.yaml").write_text(RIG)
    Path("push.py").write_text(PUSH)
    monkeypatch.setenv(TRACE_VARIABLE, "trace.csv")
    started = []

    def start(*words):
        command = [sys.executable, "-c", WITH_AN_EVENT, *words, "rig.yaml", "--json"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, creationflags=subprocess.CREATE_NO_WINDOW, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def ended_by(event, process):
    """Its exit code and stop reason, once the plant's own record shows that the watchdog was not needed."""
    Path("event", str(event)).mkdir(parents=True)
    errors = process.communicate(timeout=30)[1]
    (log,) = map(dmctrl.load_log, Path().glob("*.mcap"))
    assert (log.complete, log.result.get("disarm_confirmed")) == (True, True), errors
    forces = np.loadtxt("trace.csv", delimiter=",")[:, 1]
    assert (forces.max(), forces[-1]) == (pytest.approx(0.3, rel=1e-2), 0)
    assert np.count_nonzero(forces) < len(log.t) + 100  # the watchdog would take 400 periods
    return process.returncode, log.result["stop_reason"]


@pytest.mark.parametrize(
    ("event", "ending"),
    [(CTRL_C, (130, "interrupted")), (CTRL_BREAK, (143, "terminated")), (CLOSE, (143, "terminated"))],
)
def test_a_run(in_own_console, event, ending):
    process = in_own_console("run", "--controller", "push:Push", "--duration", "100", "--log", "run.mcap")
    wait_for_samples("run.mcap", 10)
    assert ended_by(event, process) == ending


@pytest.mark.parametrize("event", [CTRL_BREAK, CLOSE])
def test_the_console(in_own_console, event):
    process = in_own_console("console", "--no-browser")
    address = json.loads(process.stdout.readline())["address"]
    assert ask(address, "GET", "console.js")[0] == 200
    with closing(Listener(address)) as page, ThreadPoolExecutor() as pool:  # a run ends if its page falls silent
        pool.submit(order, address, "start", name="rig.yaml", text=RIG, port="sim", controller="none")
        page.reaches("running")
        page.until(lambda _: page.news.get("t", 0) > 0.5)
        page.drive, began = [0.3], page.news["t"]
        page.until(lambda _: page.news["t"] > began + 1)
        assert ended_by(event, process) == (143, "interrupted")
