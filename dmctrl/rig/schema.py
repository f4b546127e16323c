"""The keys of a rig file, their types and their defaults. SI units throughout."""

from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from dmctrl.errors import quoted
from dmctrl.rig.values import (
    ANY_CASE,
    NO_NULLS,
    ByActuator,
    ByAxis,
    ByName,
    ChannelName,
    Ends,
    Expression,
    Flag,
    NotNegative,
    Number,
    Parameters,
    Positive,
    Probability,
    Whole,
    field_name,
    library_name,
    nonzero,
)
from dmctrl_bridge.protocol import MAX_ACTUATORS, MAX_SENSORS

FORMAT = 1
MAX_NODES = 100_001
_UNITS = {
    "force": "N",
    "moment": "N m",
    "displacement": "m",
    "velocity": "m/s",
    "acceleration": "m/s^2",
    "strain": "m/m",
    "torque": "N m",
    "position": "m",
    "angle": "rad",
    "angular_velocity": "rad/s",
    "angular_acceleration": "rad/s^2",
}
ControllerName: TypeAlias = Literal["none", "replay", "mpc", "damping", "shaping", "excite"]
DESIGNED = ("mpc", "damping", "shaping")  # feedback that has a Design, and so a stability check


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: each for name, each in value.items() if each is not None or name not in cls.model_fields}
        return {} if value == "" else value


class Grid(Section):
    length: ByAxis[Positive]
    nodes: ByAxis[Annotated[Whole, Field(ge=3, le=MAX_NODES)]]


class Boundary(Section):
    left: Ends = "fixed"
    right: Ends = "fixed"
    bottom: Ends | None = None
    top: Ends | None = None


class Damping(Section):
    mass: NotNegative = 0.0
    stiffness: NotNegative = 0.0


class Dividing(Section):
    alpha: Probability
    beta: Probability


class OnGrid(Section):
    node: ByAxis[Whole] | None = None
    at: ByAxis[Number] | None = None


class Place(OnGrid):
    """On a grid, or on a linkage."""

    joint: str | None = None
    coordinate: str | None = None
    point: str | None = None
    direction: Annotated[list[Number], Field(min_length=2, max_length=3)] | None = None


class OnField(Section):
    field: str | None = None


class Mass(OnGrid, OnField):
    mass: Expression | None = None
    inertia: Expression | None = None


class Spring(OnGrid, OnField):
    stiffness: Expression | None = None
    torsion: Expression | None = None


class Model(Section):
    type: Annotated[str, ANY_CASE, AfterValidator(library_name)] | None = None
    lagrangian: Expression | None = None
    fields: Annotated[list[Annotated[str, AfterValidator(field_name)]], Field(max_length=8)] | None = None
    parameters: Parameters = {}
    grid: Grid
    step: Positive
    scheme: Annotated[Literal["explicit", "midpoint"], ANY_CASE] = "explicit"
    dividing: Dividing | None = None
    boundary: Boundary = Boundary()
    damping: Damping = Damping()
    masses: Annotated[dict[ChannelName, Mass], Field(max_length=32), NO_NULLS] = {}
    springs: Annotated[dict[ChannelName, Spring], Field(max_length=32), NO_NULLS] = {}


class Initial(Section):
    displacement: ByName | None = None
    position: ByName | None = None
    hold: Annotated[list[str], Field(max_length=128)] | None = None
    velocity: ByName | None = None
    second_step: ByName | None = None
    third_step: ByName | None = None
    fourth_step: ByName | None = None


class Limit(Place, OnField):
    min: Expression | None = None
    max: Expression | None = None
    between: Annotated[list[Number], Field(min_length=2, max_length=2)] | None = None
    after: NotNegative = 0.0


class Channel(Place):
    """What an actuator and a sensor share."""

    edge: Annotated[Literal["left", "right", "bottom", "top"], ANY_CASE] | None = None
    width: ByAxis[NotNegative] = 0.0
    channel: Annotated[Whole, Field(ge=0, le=254)] | None = None
    bandwidth: Positive | None = None
    bits: Annotated[Whole, Field(ge=2, le=16)] = 16
    gain: Annotated[Number, AfterValidator(nonzero)] = 1.0
    offset: Number = 0.0


class ActuatorHardware(Channel):
    full_scale: Positive | None = None


class Actuator(ActuatorHardware, OnField):
    kind: Annotated[Literal["force", "moment", "torque", "displacement"], ANY_CASE] = "force"
    limit: Positive | None = None
    slew: Positive | None = None
    rms_limit: Positive | None = None

    @property
    def unit(self) -> str:
        return _UNITS[self.kind]


class SensorHardware(Channel):
    range: Positive | None = None
    noise: NotNegative = 0.0


class Sensor(SensorHardware, OnField):
    kind: Annotated[
        Literal[
            "displacement",
            "position",
            "velocity",
            "acceleration",
            "strain",
            "angle",
            "angular_velocity",
            "angular_acceleration",
        ],
        ANY_CASE,
    ] = "displacement"
    fibre: Number = 0.0
    trip: Positive | None = None

    @property
    def unit(self) -> str:
        return _UNITS[self.kind]


ChannelT = TypeVar("ChannelT", Actuator, Sensor)


class Cost(Section):
    type: Annotated[Literal["displacement", "energy"], ANY_CASE] = "displacement"
    a: NotNegative = 1.0
    b: NotNegative | None = None
    c: Positive = 1.0


class ControlCost(Cost):
    modes: Annotated[Whole, Field(ge=1)] | None = None


class Plan(Section):
    steps: Annotated[Whole, Field(ge=3)]
    settle_step: Annotated[Whole, Field(ge=1)] | None = None
    cost: Cost = Cost()
    target: ByName | None = None
    terminal: Annotated[Literal["free", "hard"], ANY_CASE] = "free"
    minimum_time: Flag = False
    terminal_tolerance: NotNegative = 0.0
    max_iterations: Annotated[Whole, Field(ge=1, le=10_000)] | None = None
    modes: Annotated[Whole, Field(ge=1, le=400)] | None = None
    prepare: Positive | None = None


class Trigger(Section):
    """The board's trigger pin, unless it names a sensor."""

    sensor: str | None = None
    above: Number | None = None
    below: Number | None = None
    timeout: Positive = 60.0


def _pin(value: Any) -> Any:
    if isinstance(value, str) and value.strip().lower() != "pin":
        raise ValueError(f"{quoted(value)} is not a trigger. Write 'pin', or {{sensor: NAME, below: LEVEL}}.")
    return {} if isinstance(value, str) else value


class Excite(Section):
    signal: Annotated[Literal["multisine", "chirp"], ANY_CASE] = "multisine"
    level: Annotated[Number, Field(gt=0, le=1)] = 0.5
    band: Annotated[list[Positive], Field(min_length=2, max_length=2)] | None = None


class Control(Section):
    type: Annotated[ControllerName, ANY_CASE] | None = None
    period: Annotated[Number, Field(gt=0, le=4)] | None = None
    delay: Annotated[Whole, Field(ge=0, le=60)] = 2
    horizon: Annotated[Whole, Field(ge=1)] = 40
    moves: Annotated[Whole, Field(ge=2)] | None = None
    cost: ControlCost | None = None
    modes: Annotated[Whole, Field(ge=1, le=400)] | None = None
    uncertainty: Annotated[Number, Field(ge=0, le=0.5)] = 0.05
    observer_rate: Positive | None = None
    observer_tilt: Annotated[Number, Field(ge=-3, le=3)] | None = None
    solver: Annotated[Literal["osqp", "daqp"], ANY_CASE] = "osqp"
    observer: Annotated[Literal["kalman", "exact"], ANY_CASE] = "kalman"
    prediction: Annotated[Literal["nonlinear", "linear"], ANY_CASE] = "nonlinear"
    damping: ByActuator[NotNegative] | None = None
    stiffness: ByActuator[NotNegative] | None = None
    set_point: ByActuator[Number] | None = None
    ramp: NotNegative | None = None
    velocity: Annotated[Literal["measured", "estimated"], ANY_CASE] | None = None
    pose: ByName | None = None
    excite: Excite = Excite()
    trigger: Annotated[Trigger | None, BeforeValidator(_pin)] = None


class Link(Section):
    baud: Annotated[Whole, Field(ge=300, le=10**9)] = 1_000_000
    watchdog: Positive | None = None


class Disturbance(Section):
    t: NotNegative
    displacement: ByName | None = None
    velocity: ByName | None = None


class Stall(Section):
    t: NotNegative
    duration: Positive


class ChannelFault(Section):
    t: NotNegative = 0.0
    name: str


class Faults(Section):
    drop: Probability = 0.0
    corrupt: Probability = 0.0
    duplicate: Probability = 0.0
    delay: Probability = 0.0
    delay_periods: Annotated[Whole, Field(ge=1, le=10_000)] = 3
    stall: Stall | None = None
    unplug: NotNegative | None = None
    reboot: NotNegative | None = None
    emergency_stop: NotNegative | None = None
    stuck_sensor: ChannelFault | None = None
    reversed_actuator: ChannelFault | None = None


class Sim(Section):
    parameters: Parameters = {}
    initial: Initial | None = None
    actuators: Annotated[dict[str, ActuatorHardware], NO_NULLS] = {}
    sensors: Annotated[dict[str, SensorHardware], NO_NULLS] = {}
    substeps: Annotated[Whole, Field(ge=1, le=1000)] = 1
    disturbances: Annotated[list[Disturbance], Field(max_length=100)] = []
    release: Positive = 0.1
    faults: Faults = Faults()
    seed: Annotated[Whole, Field(ge=0)] = 0


class RigFile(Section):
    """All but the `model`, whose keys depend on its kind."""

    format: Annotated[Whole, Field(ge=1)]
    initial: Initial = Initial()
    actuators: Annotated[dict[ChannelName, Actuator], Field(max_length=MAX_ACTUATORS), NO_NULLS] = {}
    sensors: Annotated[dict[ChannelName, Sensor], Field(max_length=MAX_SENSORS), NO_NULLS] = {}
    limits: Annotated[dict[ChannelName, Limit], Field(max_length=32), NO_NULLS] = {}
    plan: Plan | None = None
    control: Control = Control()
    link: Link = Link()
    sim: Sim = Sim()


class FieldFile(RigFile):
    model: Model
