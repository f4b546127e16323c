"""What the node publishes, in standard message types."""

from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point
from sensor_msgs.msg import JointState
from std_msgs.msg import ColorRGBA, Float64MultiArray, Header, MultiArrayDimension
from visualization_msgs.msg import Marker

from dmctrl.report.view import View

LEVELS = {"ok": DiagnosticStatus.OK, "warning": DiagnosticStatus.WARN, "error": DiagnosticStatus.ERROR}
_DEPTH = 10
_MOST_POINTS = 200


class Topics:
    def __init__(self, node: Any) -> None:
        self._node = node
        kinds = {"sensors": JointState, "forces": JointState, "shape": Float64MultiArray, "marker": Marker}
        self._publishers = {name: node.create_publisher(kind, f"~/{name}", _DEPTH) for name, kind in kinds.items()}
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", _DEPTH)

    def _header(self) -> Any:
        return Header(stamp=self._node.get_clock().now().to_msg(), frame_id=self._node.get_parameter("frame_id").value)

    def publish(self, view: View) -> None:
        """The newest sample."""
        header, names = (
            self._header(),
            {kind: [each["name"] for each in view.meta[kind]] for kind in ("sensors", "actuators")},
        )
        self._publishers["sensors"].publish(JointState(header=header, name=names["sensors"], position=view.sensors))
        self._publishers["forces"].publish(JointState(header=header, name=names["actuators"], effort=view.forces))
        if (shape := view.shapes.get("estimate")) is None:
            return
        array = Float64MultiArray(data=shape.tolist())
        array.layout.dim = [MultiArrayDimension(label="node", size=len(shape), stride=len(shape))]
        self._publishers["shape"].publish(array)

        x, height = view.meta["x"], float(self._node.get_parameter("marker_scale").value) * shape
        nodes = np.unique(np.linspace(0, len(x) - 1, _MOST_POINTS).astype(int))
        marker = Marker(header=header, ns="shape", type=Marker.LINE_STRIP, action=Marker.ADD)
        marker.points = [Point(x=x[node], z=float(height[node])) for node in nodes]
        marker.scale.x, marker.color = x[-1] / 150, ColorRGBA(r=1.0, g=0.6, b=0.1, a=1.0)
        self._publishers["marker"].publish(marker)

    def diagnose(self, level: str, message: str, values: dict[str, object]) -> None:
        status = DiagnosticStatus(
            level=LEVELS[level],
            name=self._node.get_fully_qualified_name(),
            message=message,
            hardware_id=self._node.get_parameter("port").value,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        self._diagnostics.publish(DiagnosticArray(header=self._header(), status=[status]))
