"""What the node publishes, in standard message types."""

import math
from itertools import pairwise
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point
from sensor_msgs.msg import JointState
from std_msgs.msg import ColorRGBA, Float64MultiArray, Header, MultiArrayDimension
from visualization_msgs.msg import Marker

from dmctrl.core import sketch
from dmctrl.core.types import Array
from dmctrl.viz.streams import spread
from dmctrl.viz.view import View

LEVELS = {"ok": DiagnosticStatus.OK, "warning": DiagnosticStatus.WARN, "error": DiagnosticStatus.ERROR}
_DEPTH = 10
_MOST_POINTS, _MESH_LINES = 200, 11


def _strip(heights: Array, x: list[float]) -> tuple[int, list[Any]]:
    return Marker.LINE_STRIP, [Point(x=x[node], z=float(heights[node])) for node in spread(len(x), _MOST_POINTS)]


def _mesh(heights: Array, x: list[float], y: list[float]) -> tuple[int, list[Any]]:
    columns, rows = spread(len(x), _MESH_LINES), spread(len(y), _MESH_LINES)
    points = [[Point(x=x[i], y=y[j], z=float(heights[i, j])) for j in rows] for i in columns]
    lines = [*points, *zip(*points, strict=True)]
    return Marker.LINE_LIST, [end for line in lines for segment in pairwise(line) for end in segment]


def _sticks(q: Array, drawn: dict[str, Any] | None) -> tuple[int, list[Any]]:
    ends = [end for line in (sketch.lines(drawn, "bodies", q).tolist() if drawn else ()) for end in line]
    return Marker.LINE_LIST, [Point(**dict(zip("xyz", end, strict=False))) for end in ends]


def shape_messages(shape: Array, layout: dict[str, Any], scale: float) -> tuple[Any, Any]:
    """The displacement at every node or a linkage's coordinates, and a marker of that."""
    labels = {"x": "x" if "y" in layout else "node", "y": "y", "coordinates": "coordinate"}
    sizes = {label: len(layout[key]) for key, label in labels.items() if key in layout}
    array, heights = Float64MultiArray(data=shape.tolist()), scale * shape.reshape(*sizes.values())
    array.layout.dim = [
        MultiArrayDimension(label=label, size=size, stride=math.prod(heights.shape[axis:]))
        for axis, (label, size) in enumerate(sizes.items())
    ]
    marker = Marker(ns="shape", action=Marker.ADD, color=ColorRGBA(r=1.0, g=0.6, b=0.1, a=1.0))
    if "x" not in layout:
        marker.type, marker.points = _sticks(shape, layout.get("sketch"))
    elif "y" in layout:
        marker.type, marker.points = _mesh(heights, layout["x"], layout["y"])
    else:
        marker.type, marker.points = _strip(heights, layout["x"])
    marker.scale.x = max((abs(place) for point in marker.points for place in (point.x, point.y)), default=1.0) / 150
    return array, marker


class Topics:
    def __init__(self, node: Any) -> None:
        self._node = node
        kinds = dict.fromkeys(("sensors", "forces", "estimates"), JointState) | {
            "shape": Float64MultiArray,
            "marker": Marker,
        }
        self._publishers = {name: node.create_publisher(kind, f"~/{name}", _DEPTH) for name, kind in kinds.items()}
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", _DEPTH)

    def _header(self) -> Any:
        return Header(stamp=self._node.get_clock().now().to_msg(), frame_id=self._node.get_parameter("frame_id").value)

    def publish(self, view: View) -> None:
        """The newest sample."""
        header = self._header()
        names = {kind: [channel["name"] for channel in view.meta[kind]] for kind in ("sensors", "actuators")}
        self._publishers["sensors"].publish(JointState(header=header, name=names["sensors"], position=view.sensors))
        self._publishers["forces"].publish(JointState(header=header, name=names["actuators"], effort=view.forces))
        if values := view.parameters:
            self._publishers["estimates"].publish(
                JointState(header=header, name=[*values], position=[*values.values()])
            )
        if (shape := view.shapes.get("estimate")) is None:
            return
        array, marker = shape_messages(shape, view.meta, float(self._node.get_parameter("marker_scale").value))
        marker.header = header
        self._publishers["shape"].publish(array)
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
