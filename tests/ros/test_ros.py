"""The lifecycle node under real rclpy, operated by a separate client. Both stay in a loopback-only namespace."""

import json
import os
import shutil
import site
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import dmctrl
from dmctrl.control import retuning
from dmctrl.control.closed_loop import is_stable
from dmctrl.jobs.operation import Operation
from dmctrl.jobs.remote_run import Request
from helpers import applied, wait_until
from manual import commands

TESTS = Path(__file__).parents[1]
PYTHON = TESTS.parent / ".venv-ros/bin/python"
PROFILE = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
<transport_descriptors><transport_descriptor><transport_id>lo</transport_id><type>UDPv4</type>
  <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList></transport_descriptor></transport_descriptors>
<participant profile_name="lo" is_default_profile="true"><rtps>
  <userTransports><transport_id>lo</transport_id></userTransports><useBuiltinTransports>false</useBuiltinTransports>
  <builtin><metatrafficUnicastLocatorList><locator><udpv4><address>127.0.0.1</address></udpv4></locator>
    </metatrafficUnicastLocatorList>
  <initialPeersList><locator><udpv4><address>127.0.0.1</address></udpv4></locator></initialPeersList></builtin>
</rtps></participant></profiles>"""
RIG = {
    "format": 1,
    "model": {
        "type": "string",
        "parameters": {"rho": 0.1, "N": 1},
        "grid": {"length": 1, "nodes": 21},
        "step": 0.005,
        "damping": {"mass": 0.1, "stiffness": 1e-4},
    },
    "initial": {"displacement": "0.01*sin(pi*x)"},
    "actuators": {"coil": {"at": 0.25, "limit": 0.5, "full_scale": 0.5}},
    "sensors": {"eye": {"at": 0.25, "range": 0.05}},
    "control": {"period": 0.02, "modes": 3, "cost": {"type": "energy", "c": 10}},
    "link": {"watchdog": 5},
}
HOLDING_N = 0.01 * (1 / 0.25 + 1 / 0.75)  # a tension of 1 N, on the two slopes of a string held aside by 1 cm


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    namespace = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    if (
        not ((PYTHON.parents[1] / ".installed").exists() and shutil.which("ip"))
        or subprocess.run([*namespace, "true"]).returncode
    ):
        pytest.skip("this needs 'make ros-for-tests', iproute2, and leave to make a network namespace")
    folder = tmp_path_factory.mktemp("ros")
    (folder / "rig.yaml").write_text(json.dumps(RIG))
    (folder / "dds.xml").write_text(PROFILE)
    ours = [TESTS.parent, TESTS.parent / "sim", TESTS.parent / "firmware_bridge", *site.getsitepackages()]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, ours)),
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(folder / "dds.xml"),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_LOG_DIR": str(folder),
    }
    client = [PYTHON, TESTS / "ros_client.py"]
    command = [*namespace, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *client]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return json.loads(done.stdout), folder


def test_a_client_operates_the_node(session):
    """One test, since the session is one story and a second test process would live it again."""
    seen, folder = session
    assert (seen["first"], seen["no rig"]) == ("unconfigured", [False, "unconfigured"])
    assert (seen["why"]["level"], "'rig' is empty" in seen["why"]["message"]) == (2, True)
    assert (seen["configure"], seen["activate"]) == ([True, "inactive"], [True, "active"])
    assert seen["activate twice"] == [False, "active"]
    assert (seen["inactive"]["ticks"], seen["inactive"]["samples"]) == ("0", 0)
    assert seen["names"] == [["eye"], ["coil"]]
    np.testing.assert_allclose(np.array(seen["marker"])[:, 0], np.linspace(0, 1, 21))

    refusals = {"code": "start-up", "rig once configured": "Clean", "unstable": "unstable", "not a number": "finite"}
    for name, reason in refusals.items():
        assert (seen[name][0], reason in seen[name][1]) == (False, True), name
    assert (seen["weight"][0], seen["weighed"]["cost.c"], seen["weighed"]["state"]) == (True, "30.0", "active")
    assert "21 finite displacements" in seen["bad target"]
    assert np.mean(seen["holding"]) == pytest.approx(HOLDING_N, rel=0.15)

    assert (seen["stop"], seen["stopped"]["stop_reason"], seen["latched"]) == (True, "stopped", [False, "inactive"])
    armed = ["unconfigured", "inactive", "active"]
    assert [state for _, state in seen["again"]] == [*armed, *armed, "inactive", "active"]

    assert (seen["estimates"], "Ask less" in seen["bad reference"]) == (["N"], True)

    suspended = dmctrl.load_log(folder / "suspended.mcap").result  # by Ctrl-Z
    assert (suspended["stop_reason"], suspended["disarm_confirmed"]) == ("stopped", True)

    # The client ends by killing the node outright, in the third run of that log.
    wait_until(lambda: dmctrl.load_log(folder / "run.mcap").complete)
    logs = [dmctrl.load_log(folder / name) for name in ("run.1.mcap", "run.2.mcap", "run.mcap")]
    endings = [(log.result["stop_reason"], log.result["disarm_confirmed"]) for log in logs]
    assert endings == [("stopped", True), ("deactivated", True), ("terminated", True)]
    assert applied(logs[0])[-3, 0] > HOLDING_N / 2
    # Until the new weight came, the commands were the first design's; and from then on, not.
    # The loop adopts it at a later tick than the one in which the node answers, but before the target changes them too.
    changed = round(dmctrl.rerun(logs[0])["first_difference_time"] / 0.02)
    assert 0 < int(seen["unweighed"]["ticks"]) <= changed <= int(seen["no target yet"]["ticks"])


def test_the_manuals_weight_is_accepted_on_the_manuals_rig():
    node, _, _, (*_, name, value), _ = commands("ros", "ros2 lifecycle")
    rig = dict(word.split(":=") for word in node if ":=" in word)["rig"]
    retuning.with_gains(dmctrl.load_rig(rig).feedback("mpc"), {name.removeprefix("cost."): float(value)})


def test_a_target_beyond_the_actuators_or_the_sensors_is_not_chased():
    compensator = dmctrl.load_rig(RIG, {"sensors.eye.range": 1}).feedback("mpc")
    tent = np.minimum(np.arange(21) / 5, (20 - np.arange(21)) / 15)
    near, far = (retuning.with_target(compensator, size * tent) for size in (0.01, 0.5))
    assert (near[0].law.reference.held_force[0], far[0].law.reference.held_force[0]) == pytest.approx(
        (HOLDING_N, 0.4), 0.01
    )
    assert near[1] < 1e-3 < 0.1 < far[1]
    with pytest.raises(dmctrl.InputError, match="near its range or trip level"):
        retuning.with_target(dmctrl.load_rig(RIG).feedback("mpc"), 0.5 * tent)


def test_a_target_is_refused_for_its_overshoot():
    """With hardly any feedback a step swings to nearly twice its static size, which itself is well within range."""
    target = 0.03 * np.minimum(np.arange(21) / 5, (20 - np.arange(21)) / 15)
    with pytest.raises(dmctrl.InputError, match=r"would read 0\.0[45]"):
        retuning.with_target(dmctrl.load_rig(RIG, {"control.cost.c": 1e5}).feedback("mpc"), target)


def test_every_activation_plays_the_plan_that_was_configured(sim2_plan):
    sim2_plan.save("plan.npz")
    request = Request("paper_sim2", ["link.watchdog=5"], "replay", "sim", "plan.npz", "run.mcap", 0.0)
    operation = Operation(request, {}, threading.Event())
    try:
        replace(sim2_plan, force=-sim2_plan.force).save("plan.npz")
        for _ in range(2):
            operation.arm()
            wait_until(lambda: operation.run.view.index > 0)
            assert operation.disarm()
            assert applied(dmctrl.load_log("run.mcap"))[0, 0] == pytest.approx(sim2_plan.force[1, 0], abs=1e-3)
    finally:
        operation.disarm()


def test_a_run_stops_when_the_process_in_charge_is_frozen():
    program = """
import os, signal, threading
from dmctrl.jobs.operation import Operation
from dmctrl.jobs.remote_run import Request
Operation(Request("rig.yaml", [], "mpc", "sim", "", "run.mcap", 0.0), {}, threading.Event()).arm()
os.kill(os.getpid(), signal.SIGSTOP)
"""
    Path("rig.yaml").write_text(json.dumps(RIG))
    with subprocess.Popen([sys.executable, "-c", program]) as node:
        try:
            assert os.WIFSTOPPED(os.waitpid(node.pid, os.WUNTRACED)[1])
            wait_until(lambda: b"dmctrl.result" in Path("run.mcap").read_bytes(), pause=0.2)
        finally:
            node.kill()
    result = dmctrl.load_log("run.mcap").result
    assert (result["stop_reason"], result["disarm_confirmed"]) == ("terminated", True)


def test_weights_are_designed_for_the_delay_that_the_link_needs():
    Path("rig.yaml").write_text(json.dumps(RIG), encoding="utf-8")
    request = Request("rig.yaml", ["sim.faults.batch=0.1"], "mpc", "sim", "", "run.mcap", 0.3)
    operation = Operation(request, {"c": 30}, threading.Event())
    operation.arm()
    wait_until(lambda: operation.run.has_ended)
    assert operation.disarm()
    log = dmctrl.load_log("run.mcap")
    assert (log.result["stop_reason"], operation.gains["c"]) == ("completed", 30)
    assert operation.rig.file.control.delay == log.result["delay"] >= 4


def test_weights_that_lose_the_margin_are_refused():
    design = dmctrl.load_rig("lab_string").feedback("mpc")
    tuned = design.law.cost.c
    fragile = next(weight for weight in tuned / np.logspace(0.25, 6, 24) if not is_stable(with_c(weight).closed(0.95)))
    assert with_c(fragile).is_stable
    with pytest.raises(dmctrl.NoSolutionError, match="error in stiffness"):
        retuning.with_gains(design, {"c": fragile})


def with_c(weight):
    tuned = dmctrl.tune("lab_string")["control"]
    keys = {f"control.{key}": value for key, value in tuned.items()} | {"control.cost.c": weight}
    return dmctrl.load_rig("lab_string", keys).feedback("mpc").loop


def test_without_ros_the_node_says_what_it_needs():
    Path("rclpy.py").write_text("raise ImportError('absent')")
    done = subprocess.run([sys.executable, "-m", "dmctrl.ros"], capture_output=True, text=True)
    assert (done.returncode, "this needs ROS 2" in done.stderr) == (2, True)


def test_a_surface_is_published_as_a_table_and_a_mesh_and_a_linkage_as_bars():
    """It only makes the messages, so no DDS starts."""
    if not (PYTHON.parents[1] / ".installed").exists():
        pytest.skip("this needs 'make ros-for-tests'")
    script = """
import json, numpy
from dmctrl.ros.topics import Marker, shape_messages
array, marker = shape_messages(numpy.arange(6.0), {"x": [0.0, 1.0, 2.0], "y": [0.0, 0.5]}, 10.0)
layout = [(each.label, each.size, each.stride) for each in array.layout.dim]
sketch = {"points": {"O": [0.0, 1.0], "P": [9.0, 9.0]}, "moves": {"P": 0}, "bodies": [["O", "P"]], "springs": []}
bars = shape_messages(numpy.array([3.0, 4.0]), {"coordinates": ["P.x", "P.y"], "sketch": sketch}, 10.0)[1]
points = [[(each.x, each.y, each.z) for each in drawn.points] for drawn in (marker, bars)]
print(json.dumps([layout, marker.type == Marker.LINE_LIST, *points]))
"""
    paths = os.pathsep.join(map(str, [TESTS.parent, *site.getsitepackages()]))
    printed = subprocess.check_output([PYTHON, "-c", script], env=os.environ | {"PYTHONPATH": paths})
    layout, is_mesh, points, bar = json.loads(printed)
    assert bar == [[0, 1, 0], [3, 4, 0]]
    assert (layout, is_mesh, len(points)) == ([["x", 3, 6], ["y", 2, 2]], True, 2 * 7)
    assert all(z == 10 * (2 * x + 2 * y) for x, y, z in points)
