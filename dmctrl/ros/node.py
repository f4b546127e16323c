"""The lifecycle node. The loop runs in another process, which this cannot delay, and which disarms if this ends."""

import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import rclpy
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.executors import ExternalShutdownException, MultiThreadedExecutor
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import Trigger

from dmctrl.core.errors import DmctrlError, InputError
from dmctrl.core.signals import on_ctrl_z
from dmctrl.jobs.operation import Operation
from dmctrl.jobs.remote_run import Request
from dmctrl.ros.topics import Topics
from dmctrl.viz.verdict import UNCONFIRMED

_PUBLISH_S, _DIAGNOSE_S = 0.02, 0.5
_OF_THE_RUN = {
    "rig": ("", "A rig file, or a shipped example's name"),
    "set": ([""], "Overrides, each as dotted.key=value"),
    "controller": ("", "A control.type, such as replay or mpc; at start-up also module:Class"),
    "port": ("sim", "A device path, sim or sim:avr"),
    "plan": ("", "The plan to replay or track"),
    "log": ("", "Where to record"),
    "duration": (0.0, "Seconds; 0 is the plan's length, or until stopped"),
}
_AT_ANY_TIME = {
    "cost.a": (0.0, "MPC's weight on the motion; 0 is the rig's own"),
    "cost.c": (0.0, "MPC's weight on the forces; 0 is the rig's own"),
    "frame_id": ("map", "The frame of the marker"),
    "marker_scale": (1.0, "How many times the marker magnifies the displacement"),
}


class DmctrlNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("dmctrl")
        for name, (default, text) in (_OF_THE_RUN | _AT_ANY_TIME).items():
            self._declare(name, default, text)
        self._operation: Operation | None = None
        self._was_left_safe = True  # by the last operation
        self._is_active, self._error, self._stopped = False, "", threading.Event()
        self._topics, self._published = Topics(self), -1
        self.add_on_set_parameters_callback(self._on_parameters)
        self.create_subscription(Float64MultiArray, "~/target", self._on_target, 1)
        self.create_subscription(JointState, "~/reference", self._on_reference, 1)
        self.create_timer(_PUBLISH_S, self._publish)
        self.create_timer(_DIAGNOSE_S, self._diagnose)
        # In a group of its own, so that it never waits behind a transition or a design.
        self.create_service(Trigger, "~/emergency_stop", self._on_stop, callback_group=MutuallyExclusiveCallbackGroup())
        for service in self.services:
            if service.srv_name.endswith("/change_state"):
                service.callback = partial(self._on_change_state, service.callback)

    def _declare(self, name: str, default: object, text: str) -> None:
        is_number = isinstance(default, float)  # which may be typed without its point
        try:
            self.declare_parameter(name, default, ParameterDescriptor(description=text, dynamic_typing=is_number))
        except InvalidParameterTypeException:
            example = '"[a.b=1, c.d=2]"' if isinstance(default, list) else "\"'text'\""
            raise InputError(f"the parameter '{name}' has the wrong type. Give it as -p {name}:={example}.") from None

    def _on_change_state(self, change: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
        """rclpy raises on a transition, given by its number, that the state does not have. That would end the node."""
        try:
            return change(request, response)
        except RuntimeError as error:
            self.get_logger().warning(f"transition {request.transition.id} is refused: {error}")
            response.success = False
            return response

    def _attempt(self, work: Callable[[], object]) -> Any:
        try:
            work()
        except DmctrlError as error:
            self._fail(str(error))
            return TransitionCallbackReturn.FAILURE
        except Exception:  # which rclpy would drop without a word
            self._fail(f"this is a bug in dmctrl. Please report it, with these lines:\n{traceback.format_exc()}")
            return TransitionCallbackReturn.ERROR
        return TransitionCallbackReturn.SUCCESS

    def _fail(self, message: str) -> None:
        self._error = message
        self.get_logger().error(message)

    def on_configure(self, _: Any) -> Any:
        def configure() -> None:
            values = {name: self.get_parameter(name).value for name in _OF_THE_RUN | _AT_ANY_TIME}
            for name, value in values.items():
                _check_number(name, value)
            if not values["rig"]:
                raise InputError("the parameter 'rig' is empty. Set it to a rig file, or a shipped example's name.")
            weights = {name: float(values[f"cost.{name}"]) for name in "ac" if values[f"cost.{name}"]}
            values["set"] = [setting for setting in values["set"] if setting]
            self._operation = Operation(Request(*map(values.get, _OF_THE_RUN)), weights, self._stopped)  # type: ignore[arg-type]

        self._error = ""
        self._stopped.clear()
        return self._attempt(configure)

    def on_activate(self, _: Any) -> Any:
        assert self._operation is not None
        self._error, self._published = "", -1
        outcome = self._attempt(self._operation.arm)
        self._is_active = outcome == TransitionCallbackReturn.SUCCESS
        return outcome

    def on_deactivate(self, _: Any) -> Any:
        self._is_active = False
        if self._operation is not None:
            is_safe = self._operation.disarm()
            if problems := [text for text in (self._operation.run.failure, not is_safe and UNCONFIRMED) if text]:
                self._fail(" ".join(problems))
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, _: Any) -> Any:
        self._is_active = False
        if self._operation is not None:
            self._was_left_safe, self._operation = self._operation.disarm(), None
            if not self._was_left_safe:
                self._fail(UNCONFIRMED)
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def close(self) -> None:
        """rclpy does not wait for a transition that another thread is making, and that one must not arm."""
        self._stopped.set()
        self.on_cleanup(None)

    def emergency_stop(self) -> bool:
        """Whether the outputs are known to be zero."""
        self._stopped.set()
        operation = self._operation
        return self._was_left_safe if operation is None else operation.run.stop("stopped")

    def _on_stop(self, _: Any, response: Any) -> Any:
        response.success = self.emergency_stop()
        response.message = "the outputs are zero." if response.success else UNCONFIRMED
        return response

    def _on_parameters(self, parameters: list[Parameter]) -> Any:
        try:
            self._take({parameter.name: parameter.value for parameter in parameters})
        except DmctrlError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _take(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            _check_number(name, value)
            if name in _OF_THE_RUN and self._operation is not None:
                raise InputError(f"'{name}' is read when the node is configured. Clean the node up first.")
        if ":" in values.get("controller", ""):
            raise InputError(
                "a class of your own runs code, so it is taken only at start-up: -p controller:=module:Class."
            )
        weights = {name: float(values[f"cost.{name}"]) for name in "ac" if f"cost.{name}" in values}
        if weights and self._operation is not None:
            own = self._operation.own_gains
            self._operation.set_gains({name: value or own.get(name, 0.0) for name, value in weights.items()})

    def _on_target(self, message: Any) -> None:
        self._steer("target", lambda operation: operation.set_target(np.array(message.data, dtype=float)))

    def _on_reference(self, message: Any) -> None:
        def follow(operation: Operation) -> None:
            if not 0 < len(message.name) == len(message.position):
                raise InputError("it needs a position for each name.")
            operation.set_reference(dict(zip(message.name, message.position, strict=True)))

        self._steer("reference", follow)

    def _steer(self, what: str, order: Callable[[Operation], None]) -> None:
        try:
            if self._operation is None or not self._is_active:
                raise InputError("the node is not active. Activate it first.")
            order(self._operation)
        except DmctrlError as error:
            self.get_logger().warning(f"the {what} is refused: {error}")
            if self._operation is not None:
                self._operation.target_note = f"the last was refused: {error}"

    def _publish(self) -> None:
        if self._operation is None or not self._is_active:
            return
        run = self._operation.run
        if run.view.index > self._published:
            self._published = run.view.index
            self._topics.publish(run.view)
        if run.has_ended:  # by its duration, a fault or the emergency stop
            self.trigger_deactivate()
            self._diagnose()

    def _diagnose(self) -> None:
        operation, values, warnings = self._operation, dict[str, object](), list[str]()
        state = "active" if self._is_active else "unconfigured" if operation is None else "inactive"
        if operation is not None:
            view = operation.run.view
            values = {"ticks": view.ticks, "missed": view.missed, "underruns": view.underruns}
            values |= {f"cost.{name}": value for name, value in operation.gains.items() if name in ("a", "c")}
            values |= {f"estimate.{name}": value for name, value in view.parameters.items()}
            values |= {"target": operation.target_note, "stop_reason": view.summary.get("stop_reason") or ""}
            warnings = list(view.warnings)
            warnings += ["the device had no force for some periods."] * bool(view.underruns)
            warnings += ["the emergency stop was called."] * self._stopped.is_set()
        level = "error" if self._error else "warning" if warnings else "ok"
        self._topics.diagnose(level, self._error or " ".join(warnings) or state, {"state": state} | values)


def _check_number(name: str, value: Any) -> None:
    is_number = isinstance((_OF_THE_RUN | _AT_ANY_TIME).get(name, [None])[0], float)
    if is_number and (isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < np.inf):
        raise InputError(f"'{name}' is {value!r}. Give a finite number, from 0.")


def spin() -> None:
    rclpy.init()
    node, executor = DmctrlNode(), MultiThreadedExecutor(2)
    executor.add_node(node)

    def stop() -> None:
        if not node.emergency_stop():
            node.get_logger().error(UNCONFIRMED)

    try:
        with on_ctrl_z(stop, then_suspend=True), suppress(KeyboardInterrupt, ExternalShutdownException):
            executor.spin()
    finally:
        node.close()
        executor.shutdown()
        node.destroy_node()
        rclpy.try_shutdown()
