"""A plain rclpy client of the node. test_ros.py runs it, in a network namespace that has only loopback.

It starts the node by the manual's line, operates it, and prints what it saw as JSON. The manual's `ros2` lines are
among its steps, each as the service call that it stands for.
"""

import json
import math
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.time import Time
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker

from manual import commands

NODE, CONFIGURE, ACTIVATE, SET_WEIGHT, STOP = commands("ros", "ros2 lifecycle")
TOPICS = dict.fromkeys(("sensors", "forces", "estimates"), JointState) | {"shape": Float64MultiArray, "marker": Marker}
SERVICES = {
    "change_state": ChangeState,
    "get_state": GetState,
    "set_parameters": SetParameters,
    "emergency_stop": Trigger,
}
STALLING_SUBSCRIBER = """
import os, signal, rclpy
from visualization_msgs.msg import Marker
rclpy.init()
node = rclpy.create_node("stalled")
stall = lambda _: print(flush=True) or os.kill(os.getpid(), signal.SIGSTOP)
node.create_subscription(Marker, "/dmctrl/marker", stall, 1)
rclpy.spin(node)
"""


class Client:
    def __init__(self):
        self.node, self.heard = rclpy.create_node("client"), defaultdict(list)
        for name, kind in TOPICS.items():
            self.node.create_subscription(kind, f"/dmctrl/{name}", self.heard[name].append, 10)
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self.heard["diagnostics"].append, 10)
        self.target = self.node.create_publisher(Float64MultiArray, "/dmctrl/target", 1)
        self.reference = self.node.create_publisher(JointState, "/dmctrl/reference", 1)
        self.services = {name: self.node.create_client(kind, f"/dmctrl/{name}") for name, kind in SERVICES.items()}
        self.until(
            lambda: all(service.service_is_ready() for service in self.services.values()) and self.heard["diagnostics"]
        )

    def until(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline, f"timed out; the last diagnostics are {self.heard['diagnostics'][-1:]}"
            rclpy.spin_once(self.node, timeout_sec=0.05)

    def call(self, name, **fields):
        answer = self.services[name].call_async(SERVICES[name].Request(**fields))
        self.until(answer.done)
        return answer.result()

    def state(self):
        return self.call("get_state").current_state.label

    def change(self, name):
        transition = Transition(id=getattr(Transition, f"TRANSITION_{name.upper()}"))
        return [self.call("change_state", transition=transition).success, self.state()]

    def set(self, name, value):
        (result,) = self.call("set_parameters", parameters=[Parameter(name, value=value).to_parameter_msg()]).results
        return [result.successful, result.reason]

    def ros2(self, words):
        match words:
            case ["ros2", "lifecycle", "set", "/dmctrl", transition]:
                return self.change(transition)
            case ["ros2", "param", "set", "/dmctrl", name, value]:
                return self.set(name, json.loads(value))
            case ["ros2", "service", "call", service, "std_srvs/srv/Trigger"]:
                return self.call(service.removeprefix("/dmctrl/"))
        raise ValueError(f"no service call is known for {words}")

    def diagnostics(self):
        asked, heard = self.node.get_clock().now(), self.heard["diagnostics"]
        self.until(lambda: Time.from_msg(heard[-1].header.stamp) > asked)
        (status,) = self.heard["diagnostics"][-1].status
        return {"level": ord(status.level), "message": status.message} | {
            pair.key: pair.value for pair in status.values
        }

    def next(self, name, count):
        self.heard[name].clear()
        self.until(lambda: len(self.heard[name]) >= count)
        return self.heard[name][:count]


def operate(client, start, node):
    client.set("rig", "")  # and later a slower rig than the manual's, which a busy computer keeps up with
    seen = {"first": client.state(), "no rig": client.change("configure"), "why": client.diagnostics()}
    seen["code"] = client.set("controller", "os:abort")
    client.set("rig", "rig.yaml")
    seen["configure"], seen["rig once configured"] = client.ros2(CONFIGURE), client.set("rig", "lab_string")
    seen["inactive"] = client.diagnostics() | {"samples": len(client.heard["sensors"])}
    seen["activate"], seen["activate twice"] = client.ros2(ACTIVATE), client.change("activate")
    stalled = start("-c", STALLING_SUBSCRIBER, stdout=subprocess.PIPE)
    stalled.stdout.readline()
    seen["names"] = [client.next(name, 1)[0].name for name in ("sensors", "forces")]
    seen["marker"] = [[point.x, point.z] for point in client.next("marker", 1)[0].points]

    seen["unstable"], seen["not a number"] = client.set("cost.c", 1e-9), client.set("cost.c", "much")
    seen["unweighed"] = client.diagnostics()
    seen["weight"], seen["weighed"] = client.ros2(SET_WEIGHT), client.diagnostics()
    client.target.publish(Float64MultiArray(data=[1.0, 2.0]))
    client.until(lambda: client.diagnostics()["target"] != "none")
    seen["bad target"], seen["no target yet"] = client.diagnostics()["target"], client.diagnostics()
    client.target.publish(Float64MultiArray(data=[0.01 * min(node / 5, (20 - node) / 15) for node in range(21)]))
    client.until(lambda: math.isclose(client.next("shape", 1)[0].data[5], 0.01, rel_tol=0.02))
    seen["holding"] = [message.effort[0] for message in client.next("forces", 30)]

    stop = client.ros2(STOP)
    client.until(lambda: client.state() == "inactive")
    seen["stop"], seen["stopped"], seen["latched"] = stop.success, client.diagnostics(), client.change("activate")
    seen["again"] = [client.change("cleanup")]
    client.set("log", "suspended.mcap")
    seen["again"] += [client.change(name) for name in ("configure", "activate")]
    node.send_signal(signal.SIGTSTP)
    os.waitpid(node.pid, os.WUNTRACED)
    node.send_signal(signal.SIGCONT)
    client.until(lambda: client.state() == "inactive")
    seen["again"] += [client.change("cleanup")]
    client.set("log", "run.mcap")
    client.set("set", ["control.reference.eye=0", "initial=null"])
    seen["again"] += [client.change(name) for name in ("configure", "activate", "deactivate", "activate")]
    seen["estimates"] = client.next("estimates", 1)[0].name
    client.reference.publish(JointState(name=["eye"], position=[1.0]))
    client.until(lambda: client.diagnostics()["target"] != "none")
    seen["bad reference"] = client.diagnostics()["target"]
    client.reference.publish(JointState(name=["eye"], position=[0.01]))
    client.until(lambda: all(math.isclose(one.position[0], 0.01, rel_tol=0.02) for one in client.next("sensors", 10)))
    return seen


def main():
    up = subprocess.run(["ip", "-brief", "link", "show", "up"], capture_output=True, text=True, check=True).stdout
    assert [line.split()[0] for line in up.splitlines()] == ["lo"], "DDS must not reach a network"
    started = []

    def start(*arguments, **options):
        started.append(subprocess.Popen([sys.executable, *arguments], **options))
        return started[-1]

    try:
        node = start(*NODE[1:], stdout=sys.stderr)
        rclpy.init(args=[])
        print(json.dumps(operate(Client(), start, node)))
    finally:
        for process in started:
            process.send_signal(signal.SIGKILL)
            process.wait()


if __name__ == "__main__":
    main()
