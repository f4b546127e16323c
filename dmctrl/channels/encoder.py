"""A quadrature encoder. The device counts its edges, so it has no range and never clips."""

import math
from typing import TYPE_CHECKING

from dmctrl.channels.converter import FULL_SCALE
from dmctrl.channels.transducer import Transducer
from dmctrl.core.source import Key, Source

if TYPE_CHECKING:
    from dmctrl.channels.options import Sensor

_COUNTED_KINDS = ("encoder", "angle", "position", "displacement")


class Encoder(Transducer):
    """Its model makes it an angle or a position, by its place. Its `counts` then say that it is still an encoder."""

    role, quantity, unit = "sensor", "angle", "rad"


def check_counts(sensor: "Sensor", source: Source, key: Key) -> None:
    if sensor.counts is None:
        if sensor.kind == "encoder":
            raise source.error(key, "add its 'counts' a turn, or a metre on a slide: four for each of its lines.")
    elif sensor.kind not in _COUNTED_KINDS or sensor.load is not None:
        raise source.error((*key, "counts"), "only an encoder has them. Remove this, or set kind: encoder.")
    elif "bits" in sensor.changed_keys():
        raise source.error((*key, "bits"), "an encoder's resolution is its 'counts'. Remove this.")


def per_count(sensor: "Sensor") -> float:
    """In rad or m."""
    assert sensor.counts is not None
    return (2 * math.pi if sensor.unit == "rad" else 1.0) / sensor.counts


def large_motion(sensor: "Sensor") -> float:
    """It stands in for a range, where a guard or a weight needs the size of the motion."""
    return sensor.range or (math.pi if sensor.unit == "rad" else FULL_SCALE * per_count(sensor))
