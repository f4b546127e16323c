"""The keys of actuators, sensors and loads. Each transducer and each signal adds its own."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator

from dmctrl.channels.response import Response
from dmctrl.channels.transducer import ACTUATORS, LOADS, SENSORS, Transducer
from dmctrl.core.options import Options, feature_options, key
from dmctrl.core.registry import Registry
from dmctrl.core.source import Source
from dmctrl.core.values import ANY_CASE, ByAxis, Flag, NotNegative, Number, Positive, Whole, nonzero, one_of


def one_or_several(entry: Any) -> BeforeValidator:
    """For a list that may be given as its only entry. `entry` is that one's type in the JSON Schema."""
    return BeforeValidator(
        lambda value: value if isinstance(value, list | tuple | dict) else [value],
        json_schema_input_type=entry | list[entry],
    )


class OnGrid(Options):
    node: ByAxis[Whole] | None = key("Its node, counted from 1, in place of `at`. A pair on a rectangle.")
    at: ByAxis[Number] | None = key(
        "Its place (m) from the left end. A pair on a rectangle. Between nodes, it acts on both by interpolation."
    )


class Place(OnGrid):
    """Each kind of model takes some of these keys."""

    joint: str | None = key("Its place, as the name of a revolute or prismatic joint, or of a spring.")
    joints: list[str] | None = key(
        "Its place, as the mean of joints of one type. An actuator shares its force among them, as a differential.",
        min_length=2,
        max_length=16,
    )
    tyre: str | None = key("Its place, as a tyre. A sensor reads the wheel's height, and a load is the road's (m).")
    body: str | None = key(
        "Its place, as a flexible body: `at` a distance along a beam, or on a part's `node` or between two."
    )
    coordinate: str | None = key("Its place, as one of `model.coordinates` or a component such as `tip.x`.")
    dof: Whole | None = key("Its place, as a degree of freedom of the matrices, counted from 1.", ge=1)
    point: str | None = key("Its place, as a named point. On a linkage it needs `direction`.")
    direction: list[Number] | None = key(
        "At a `point` or on a `body`, along the fixed axes. For a gauge or a patch, +u in the body's own frame.",
        min_length=2,
        max_length=3,
    )


class OnField(Options):
    field: str | None = key("The field that it acts on. By default the first.")


class Transduced(OnField):
    transducers: ClassVar[Registry[type[Transducer]]]
    if TYPE_CHECKING:
        kind: str

    @property
    def transducer_type(self) -> type[Transducer]:
        return self.transducers[self.kind]

    @property
    def transducer(self) -> Transducer:
        kind = self.transducer_type
        return kind(feature_options(kind.Options, self, Source(self.kind), ()))

    @property
    def unit(self) -> str:
        return self.transducer_type.unit


class Extent(Place):
    edge: Annotated[Literal["left", "right", "bottom", "top"], ANY_CASE] | None = key(
        "A whole side of a rectangle, in place of `at` and `width`."
    )
    width: ByAxis[NotNegative] = key(
        "Its size (m), centred on its place. A force is spread evenly over it, and a sensor reads the mean.", 0.0
    )


class Filter(Options):
    order: Whole = key("Its number of poles.", ..., ge=1, le=8)
    corner: Positive = key("Where it is 3 dB down (Hz).", ...)


class Channel(Extent):
    """What an actuator and a sensor share."""

    channel: Whole | None = key("The device's channel, from 0. By default in order.", ge=0, le=254)
    bandwidth: Positive | None = key("The corner of its first-order lag (Hz). By default it has none.")
    highpass: Positive | None = key("The corner of its first-order AC coupling (Hz). By default it has none.")
    filter: Filter | None = key("Its Butterworth low-pass filter, against aliasing or to smooth the steps.")
    bits: Whole = key("The converter's resolution: 10 on an Uno or a Nano, 12 on an STM32.", 16, ge=2, le=16)
    gain: Annotated[Number, AfterValidator(nonzero)] = key("True over nominal calibration, negative if reversed.", 1.0)
    offset: Number = key("Its true offset, in its unit.", 0.0)

    @property
    def filters(self) -> Response:
        butterworth = (self.filter.order, self.filter.corner) if self.filter else None
        return Response(self.highpass, butterworth, self.bandwidth)


class ActuatorElectronics(Channel):
    full_scale: Positive | None = key(
        "The force at full output (N): the calibration. A real port requires it; the simulator takes `limit` instead."
    )


class Actuator(ActuatorElectronics, Transduced):
    transducers = ACTUATORS

    kind: Annotated[str, one_of(ACTUATORS, "kind of actuator")] = key(
        "What it applies, which sets the unit of its values: N, N m, V, or m for a shaker.", "force"
    )
    limit: Positive | None = key(
        "The most that it may give, either way (N). It only clips, and never rescales. By default `full_scale`."
    )
    slew: Positive | None = key("Its fastest change (N/s).")
    drive: Annotated[Literal["mid_scale", "pwm_direction"], ANY_CASE] = key(
        "The board's output: `mid_scale` is zero at half its range, and `pwm_direction` is for an H-bridge.",
        "mid_scale",
    )
    rms_limit: Positive | None = key(
        "Against heat: the most over any one second (N rms). A plan past it is refused, and in a run it is a fault."
    )


class SensorElectronics(Channel):
    range: Positive | None = key("The reading at full input, plus or minus (m): the calibration. A run requires it.")
    counts: Positive | None = key("An encoder's counts a turn, or a metre on a slide. It then needs no `range`.")
    noise: NotNegative = key("Its noise (m rms). It sets the observer's trust, and the simulated noise.", 0.0)


class Sensor(SensorElectronics, Transduced):
    transducers = SENSORS

    kind: Annotated[str, one_of(SENSORS, "kind of sensor")] = key(
        "What it reads, which sets the unit of its values.", "displacement"
    )
    trip: Positive | None = key("A reading past this (m) is a fault.")
    load: str | None = key("The load that it reads, in that load's unit. It then has no place and no `kind`.")

    @property
    def transducer_type(self) -> type[Transducer]:
        """One on a load gets that load's `kind` from its model."""
        return (SENSORS if self.load is None else LOADS)[self.kind]

    @property
    def reads_motion(self) -> bool:
        return self.load is None and self.transducer_type.quantity != "force"


class Exciter(Options):
    """The amplifier of a driven load, in that load's unit."""

    channel: Whole | None = key("If driven, the device's output. By default those after the actuators'.", ge=0, le=254)
    full_scale: Positive | None = key(
        "If driven, its value at full output (N). A real port requires it; the simulator takes `limit` instead."
    )
    limit: Positive | None = key("If driven, the most that it may give, either way (N). By default `full_scale`.")
    slew: Positive | None = key("If driven, its fastest change (N/s).")
    rms_limit: Positive | None = key("If driven, the most over any one second (N rms).")
    bits: Whole = key("If driven, the converter's resolution.", 16, ge=2, le=16)
    gain: Annotated[Number, AfterValidator(nonzero)] = key("If driven, true over nominal calibration.", 1.0)
    offset: Number = key("If driven, its true offset (N).", 0.0)


class Load(Exciter, Extent, Transduced):
    """With the keys of one signal."""

    transducers = LOADS

    kind: Annotated[str, one_of(LOADS, "kind of load")] = key(
        "What it applies (N, N m). `base` is the supports' acceleration (m/s^2), and has no place. One on a `tyre` "
        "is a `road`.",
        "force",
    )
    driven: Flag = key("The device's output drives it, with samples that the host sends: it is an exciter.", False)


class LoadOverride(Load):
    enabled: Flag = key("`false` switches it off.", True)


Output = Actuator | Load  # of the device, if that load is driven
OutputT = TypeVar("OutputT", Actuator, Load)
Mounted = Actuator | Sensor | Load
MountedT = TypeVar("MountedT", Actuator, Sensor, Load)
