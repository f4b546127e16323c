"""The console at its edges: saturated laws, two pages, a suspended program, and files as editors save them."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import dmctrl
from browsing import Listener, order
from dmctrl.console.folder import Folder, Text
from dmctrl.console.orders import Console, Given
from dmctrl.console.server import serving
from dmctrl.control.controller import Measurement
from dmctrl.control.retuning import with_gains
from dmctrl.jobs.choosing import choose
from dmctrl.runtime.operator import Drive, Operated, Switch
from helpers import wait_until

LIMIT = 0.4
RIG = f"""format: 1
link: {{watchdog: 20}}
model: {{type: string, parameters: {{rho: 0.1, N: 2}}, grid: {{length: 1, nodes: 9}}, step: 0.01, damping: {{mass: 3}}}}
actuators: {{coil: {{at: 0.3, limit: {LIMIT}, full_scale: 0.5}}}}
sensors: {{eye: {{at: 0.3, range: 0.1, noise: 1e-5}}}}
control: {{type: pid, kp: 2, ki: 1, kd: 0.05}}
"""
RUN = {"name": "rig.yaml", "text": RIG, "controller": "none"}


@pytest.fixture
def rig(tmp_path):
    (tmp_path / "rig.yaml").write_text(RIG)
    return dmctrl.load_rig("rig.yaml")


def forces_under(rig, reading, orders, count):
    """Of the rig's PID. `orders` are by sample, and a mapping among them has new gains."""
    compensator, forces = choose(rig, None, None, 1, lockstep=True).compensator, [np.zeros(1)] * 2
    controller = Operated(compensator, rig.plant)
    for index in range(count):
        if (what := orders.get(index)) is not None:
            controller.adopt(with_gains(compensator, what).exported() if isinstance(what, dict) else what)
        measurement = Measurement(index, np.array([reading(index)]), forces[-2], np.array(forces[-1:]))
        forces.append(controller.update(measurement)[0].clip(-LIMIT, LIMIT))
        controller.after_command(measurement)
    return np.ravel(forces[2:])


def test_a_saturated_law_fades_out_and_in(rig):
    proportional = dmctrl.load_rig(rig.source.path, {"control.ki": 0})
    forces = forces_under(proportional, lambda _: 5.0, {20: Switch(False), 50: Switch(True)}, 80)
    assert (forces[19], forces[49], forces[-1]) == (-LIMIT, 0, -LIMIT)
    assert np.abs(np.diff(forces)).max() < LIMIT / 4


def test_a_pid_that_loses_its_integral_gain_keeps_no_force(rig):
    forces = forces_under(rig, lambda index: -0.1 * (index < 100), {120: {"ki.coil": 0}}, 400)
    assert (forces[119], forces[-1]) == pytest.approx((0.1, 0), abs=1e-6)


def test_a_pid_takes_over_a_rig_that_was_moved_while_feedback_was_off(rig):
    orders = {0: Switch(False), 20: Drive(np.array([LIMIT])), 150: Switch(True)}
    forces = forces_under(rig, lambda index: 0.1 * (index > 20), orders, 170)
    assert forces[-1] == pytest.approx(-0.2, abs=0.02)  # kp e


def test_a_drive_does_not_come_back_after_feedback_was_on(rig):
    orders = {0: Switch(False), 20: Drive(np.array([LIMIT])), 21: Switch(True), 25: Switch(False)}
    assert np.abs(forces_under(rig, lambda _: 0.0, orders, 70)[40:]).max() == 0


def test_a_second_page_leaves_the_first_ones_drive_alone(rig, monkeypatch):
    monkeypatch.setattr("dmctrl.console.workbench.DRIVE_LASTS_S", 4)  # so that it does not lapse on a busy machine
    desk = Console(Folder(Path()), Given("", "sim", "", {}))
    with serving(desk) as address, closing(Listener(address)) as first, closing(Listener(address)) as second:
        with ThreadPoolExecutor() as pool:
            pool.submit(order, address, "start", **RUN, port="sim")
            first.reaches("running")
        first.drive, second.drive, end = [LIMIT], [0], first.news.get("t", 0) + 0.5
        first.until(lambda _: second.next() and first.news.get("t", 0) > end)
        assert desk.close()
    assert [words for _, words in first.status["actions"]] == ["Began to drive by hand."]
    assert (first.status["isDrivenElsewhere"], second.status["isDrivenElsewhere"]) == (False, True)


def test_arming_waits_for_no_check(rig, served):
    port = served("rig.yaml").port
    desk = Console(Folder(Path()), Given("", port, "", {}))
    with serving(desk) as address, closing(Listener(address)) as page, ThreadPoolExecutor() as pool:
        pool.submit(order, address, "start", **RUN, port=port)
        number = page.reaches("ready")["number"]
        with desk._designing:
            assert pool.submit(order, address, "arm", number=number).result(4) == {}
        assert desk.close()


def test_a_free_cart_is_not_pushed_to_its_stop_to_test_its_wiring():
    with serving(Console(Folder(Path()), Given("", "sim", "", {}))) as address:
        text, (motor,) = (
            order(address, "read", name="cart_pendulum")["text"],
            dmctrl.load_rig("cart_pendulum").actuators,
        )
        assert "drifts" in order(address, "start", name="cart_pendulum", text=text, port="sim", tested=motor)["error"]


def test_ctrl_z_ends_the_run_and_ctrl_c_leaves_cleanly(rig, console):
    process = console("rig.yaml")
    with closing(Listener(process.address)) as page, ThreadPoolExecutor() as pool:
        pool.submit(order, process.address, "start", **RUN, port="sim")
        page.reaches("running")
        process.send_signal(signal.SIGTSTP)
        wait_until(lambda: os.waitpid(process.pid, os.WUNTRACED | os.WNOHANG)[0])
    result = dmctrl.load_log(*Path().glob("*.mcap")).result
    assert (result["stop_reason"], result["disarm_confirmed"]) == ("stopped", True)
    process.send_signal(signal.SIGCONT)
    process.send_signal(signal.SIGINT)
    assert ("Exception" in process.communicate(timeout=30)[1], process.returncode) == (False, 0)


def test_a_console_that_hangs_does_not_leave_its_run_going(rig, console):
    process = console("rig.yaml")
    with closing(Listener(process.address)) as page, ThreadPoolExecutor() as pool:
        pool.submit(order, process.address, "start", **RUN, port="sim")
        page.reaches("running")
        page.until(lambda _: page.news.get("t", 0) > 1)
        process.send_signal(signal.SIGSTOP)
        (log,) = Path().glob("*.mcap")
        try:
            wait_until(lambda: b"dmctrl.result" in log.read_bytes(), pause=0.2)
        finally:
            process.send_signal(signal.SIGCONT)
    result = dmctrl.load_log(log).result
    assert (result["stop_reason"], result["disarm_confirmed"]) == ("terminated", True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_save_through_a_link_keeps_the_encoding_and_the_line_ends(encoding):
    def stored(text):
        return f"\ufeff{text}".replace("\n", "\r\n").encode(encoding)

    Path("rig.yaml").write_bytes(stored(text := RIG + "# 5 \N{MICRO SIGN}m\n"))
    Path("link.yaml").symlink_to("rig.yaml")
    folder = Folder(Path())
    saved = folder.save("link.yaml", (opened := folder.read("link.yaml"))._replace(text=opened.text + "# more\n"))
    assert (Path("rig.yaml").read_bytes(), folder.read("link.yaml")) == (stored(text + "# more\n"), saved)


def test_a_name_that_is_too_long_is_refused_in_words():
    with pytest.raises(dmctrl.InputError, match="too long"):
        Folder(Path()).save("x" * 300 + ".yaml", Text(RIG, ""))


def test_a_file_named_in_another_encoding_does_not_hide_the_others(rig):
    Path(os.fsdecode(b"tr\xe4ger.yaml")).touch()
    with serving(Console(Folder(Path()), Given("", "sim", "", {}))) as address:
        assert order(address, "choices")["rigs"] == ["rig.yaml"]


PRESSED = """
const [mayDrive, ...events] = arguments;
controls.makeDrives([["first", 1, "N"], ["second", 1, "N"]]), controls.release(), consolePage.go("run");
controls.mayDrive = mayDrive;
for (const [kind, keys] of events) document.body.dispatchEvent(new KeyboardEvent(kind, { ...keys, bubbles: true }));
for (const key of controls.held.values()) key.since -= 1000;
controls.mayDrive = true;
const forces = controls.forces();
controls.mayDrive = false;
return forces.map(Math.sign);
"""


def a_key_drives_by_its_letter_and_never_sticks(page):
    a, command = ["keydown", {"key": "a", "code": "KeyA"}], ["keydown", {"key": "Meta", "metaKey": True}]
    for may_drive, events, signs in (
        (True, [a], [1, 0]),
        (True, [["keydown", {"key": "s", "code": "KeyD"}]], [0, -1]),  # Colemak
        (True, [["keydown", {"key": "\N{CYRILLIC SMALL LETTER EF}", "code": "KeyA"}]], [1, 0]),
        (True, [a, ["keyup", {"key": "A", "code": "KeyA"}]], [0, 0]),
        (True, [a, command], [0, 0]),
        (True, [a, ["contextmenu", {}]], [0, 0]),
        (False, [a], [0, 0]),
    ):
        assert page.run(PRESSED, may_drive, *events) == signs, events


def run_again_repeats_only_what_this_page_started(page):
    page.run("consolePage.go('run'), setup.again()")
    assert page["#setup"].is_displayed()
    assert page.run("return setup.started") is None


def a_copy_says_that_it_has_lost_the_command_lines_overrides(page):
    page.enter("#name", "copy.yaml")
    page["#save"].click()
    page.shows("#findings", "overrides control.kp only for rig.yaml")


def a_log_that_was_read_during_its_run_is_read_again(page):
    Path("run.mcap").write_bytes(b"\x89MCAP")
    page["#to-results"].click()
    page.shows("#report", "Error")
    dmctrl.run("rig.yaml", controller="none", duration=0.1, lockstep=True, log="run.mcap")
    page.run("consolePage.show({ ...consolePage.status, log: 'run.mcap' })")
    page.shows("#report", "Completed")


def test_the_page(rig, page):
    with serving(Console(Folder(Path()), Given("rig.yaml", "sim", "none", {"control.kp": 1}))) as address:
        page.open(address)
        page.shows("#findings", "Ready")
        a_key_drives_by_its_letter_and_never_sticks(page)
        run_again_repeats_only_what_this_page_started(page)
        a_copy_says_that_it_has_lost_the_command_lines_overrides(page)
        a_log_that_was_read_during_its_run_is_read_again(page)
