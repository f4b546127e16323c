"""The sections that every rig file has: their keys, types, defaults and meanings. SI units throughout.

The reference page, the JSON Schema and the comments of `dmctrl init` are all made from this. Those comments take only
the first sentence of a meaning, so it gives the unit.
"""

from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dmctrl.core.errors import quoted
from dmctrl.core.values import (
    ANY_CASE,
    NO_NULLS,
    ByActuator,
    ByAxis,
    ByName,
    ChannelName,
    Expression,
    Flag,
    NotNegative,
    Number,
    Parameters,
    Positive,
    Probability,
    Whole,
    nonzero,
    one_of,
)
from dmctrl_bridge.protocol import MAX_ACTUATORS, MAX_SENSORS

FORMAT = 1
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
CONTROLLER_NAMES = ("none", "replay", "mpc", "damping", "shaping", "excite")


def key(meaning: str, default: Any = None, **limits: Any) -> Any:
    """A default of ... makes it required."""
    return Field(default, description=meaning, **limits)


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: each for name, each in value.items() if each is not None or name not in cls.model_fields}
        return {} if value == "" else value


class OnGrid(Options):
    node: ByAxis[Whole] | None = key("Its node, counted from 1, in place of `at`. A pair on a rectangle.")
    at: ByAxis[Number] | None = key(
        "Its place (m) from the left end. A pair on a rectangle. Between nodes, it acts on both by interpolation."
    )


class Place(OnGrid):
    """On a grid, or on a linkage."""

    joint: str | None = key("Its place, as the name of a revolute or prismatic joint, or of a spring.")
    coordinate: str | None = key("Its place, as one of `model.coordinates` or a component such as `tip.x`.")
    point: str | None = key("Its place, as a point that moves. It needs `direction`.")
    direction: list[Number] | None = key("At a `point`, along the fixed axes.", min_length=2, max_length=3)


class OnField(Options):
    field: str | None = key("The field that it acts on. By default the first.")


class Initial(Options):
    displacement: ByName | None = key("The shape at step 1 (m): an expression in `x`, a table's path, or one by field.")
    position: ByName | None = key("The pose at step 1 (m, rad), by name. The nearest one that closes is taken.")
    hold: list[str] | None = key("Names in `position` and `velocity` that are kept exactly.", max_length=128)
    velocity: ByName | None = key(
        "At step 1 (m/s), given as the shape or the pose is. What a linkage's leaves open has the least kinetic energy."
    )
    second_step: ByName | None = key("The shape at step 2 (m), in place of `velocity`.")
    third_step: ByName | None = key("At step 3 (m). A density in `u_tt` needs four steps, unless it starts at rest.")
    fourth_step: ByName | None = key("At step 4 (m).")


class Limit(Place, OnField):
    min: Expression | None = key("The lowest displacement (m, rad). On a grid it may hold `x`.")
    max: Expression | None = key("The highest displacement (m, rad).")
    between: list[Number] | None = key(
        "The nodes in [from, to] (m). With no place at all, every node.", min_length=2, max_length=2
    )
    after: NotNegative = key("It holds from this time on (s).", 0.0)


class Channel(Place):
    """What an actuator and a sensor share."""

    edge: Annotated[Literal["left", "right", "bottom", "top"], ANY_CASE] | None = key(
        "A whole side of a rectangle, in place of `at` and `width`."
    )
    width: ByAxis[NotNegative] = key(
        "Its size (m), centred on its place. A force is spread evenly over it, and a sensor reads the mean.", 0.0
    )
    channel: Whole | None = key("The device's channel, from 0. By default in order.", ge=0, le=254)
    bandwidth: Positive | None = key("The corner of its first-order lag (Hz). By default it has none.")
    bits: Whole = key("The converter's resolution: 10 on an Uno or a Nano, 12 on an STM32.", 16, ge=2, le=16)
    gain: Annotated[Number, AfterValidator(nonzero)] = key("True over nominal calibration, negative if reversed.", 1.0)
    offset: Number = key("Its true offset, in its unit.", 0.0)


class ActuatorHardware(Channel):
    full_scale: Positive | None = key(
        "The force at full output (N): the calibration. A real port requires it; the simulator takes `limit` instead."
    )


class Actuator(ActuatorHardware, OnField):
    kind: Annotated[Literal["force", "moment", "torque", "displacement"], ANY_CASE] = key(
        "What it applies, which sets the unit of its values: N, N m, or m for a shaker.", "force"
    )
    limit: Positive | None = key(
        "The most that it may give, either way (N). It only clips, and never rescales. By default `full_scale`."
    )
    slew: Positive | None = key("Its fastest change (N/s).")
    rms_limit: Positive | None = key(
        "Against heat: the most over any one second (N rms). A plan past it is refused, and in a run it is a fault."
    )

    @property
    def unit(self) -> str:
        return _UNITS[self.kind]


class SensorHardware(Channel):
    range: Positive | None = key("The reading at full input, plus or minus (m): the calibration. A run requires it.")
    noise: NotNegative = key("Its noise (m rms). It sets the observer's trust, and the simulated noise.", 0.0)


class Sensor(SensorHardware, OnField):
    kind: Annotated[
        Literal[
            "displacement", "position", "velocity", "acceleration", "strain", "angle", "angular_velocity",
            "angular_acceleration",
        ],
        ANY_CASE,
    ] = key("What it reads, which sets the unit of its values.", "displacement")  # fmt: skip
    fibre: Number = key("A strain gauge's distance from the neutral axis (m), along +u.", 0.0)
    trip: Positive | None = key("A reading past this (m) is a fault.")

    @property
    def unit(self) -> str:
        return _UNITS[self.kind]


ChannelT = TypeVar("ChannelT", Actuator, Sensor)


class Cost(Options):
    type: Annotated[Literal["displacement", "energy"], ANY_CASE] = key(
        "`displacement` is the paper's eq. (11), and `energy` does not depend on grid or units.", "displacement"
    )
    a: NotNegative = key("The weight on the motion.", 1.0)
    b: NotNegative | None = key("A plan's weight on it from `settle_step` on. By default 1000 a, or 1000 if a is 0.")
    c: Positive = key("The weight on the forces.", 1.0)


class ControlCost(Cost):
    modes: Whole | None = key("Weigh only the lowest so many modes.", ge=1)


class Plan(Options):
    steps: Whole = key("K, its length in steps of the model.", ..., ge=3)
    settle_step: Whole | None = key("The step from which the rig should be still. By default 2K/3.", ge=1)
    cost: Cost = key("What the plan minimises.", Cost())
    target: ByName | None = key(
        "Where to go, given as `initial` is. On a grid it may hold `t`, for a motion. By default rest."
    )
    terminal: Annotated[Literal["free", "hard"], ANY_CASE] = key(
        "`hard` makes the last two steps equal the target's.", "free"
    )
    minimum_time: Flag = key(
        "Find the fewest periods that reach the target. `steps` is then the most, the terminal is `hard`, and each "
        "actuator needs a `limit`.",
        False,
    )
    terminal_tolerance: NotNegative = key(
        "What `hard` may miss by (m). A velocity may miss by this times the fundamental's angular frequency.", 0.0
    )
    max_iterations: Whole | None = key("On a nonlinear model. By default 100, or 300 for a linkage.", ge=1, le=10_000)
    modes: Whole | None = key(
        "Plan on the lowest so many modes. By default all, unless that is too large.", ge=1, le=400
    )
    prepare: Positive | None = key("How long `run --prepare` takes (s). By default found by trial.")


class Trigger(Options):
    """The board's trigger pin, unless it names a sensor."""

    sensor: str | None = key("The sensor that fires it.")
    above: Number | None = key("It fires when that sensor rises past this (m).")
    below: Number | None = key("It fires when that sensor falls past this (m), as when a string is released.")
    timeout: Positive = key("Waiting longer than this (s) is a fault.", 60.0)


def _pin(value: Any) -> Any:
    if isinstance(value, str) and value.strip().lower() != "pin":
        raise ValueError(f"{quoted(value)} is not a trigger. Write 'pin', or {{sensor: NAME, below: LEVEL}}.")
    return {} if isinstance(value, str) else value


class Excite(Options):
    signal: Annotated[Literal["multisine", "chirp"], ANY_CASE] = key(
        "Each actuator has a multisine of its own, or they take turns at a chirp.", "multisine"
    )
    level: Number = key("Its peak, as a fraction of each `limit`.", 0.5, gt=0, le=1)
    band: list[Positive] | None = key(
        "[low, high] (Hz), up to half the sample rate. By default half the fundamental to past mode 10.",
        min_length=2,
        max_length=2,
    )


class Control(Options):
    type: Annotated[str, one_of(CONTROLLER_NAMES, "controller")] | None = key(
        "The controller, such as `mpc`, `replay` or `damping`. By default `replay` given a plan, else `mpc` if the "
        "rig has actuators and sensors."
    )
    period: Number | None = key(
        "The sample period (s), a whole multiple of `model.step`. By default one step if the rig has a `plan` "
        "section, else the fewest steps that make 1 ms.",
        gt=0,
        le=4,
    )
    delay: Whole = key(
        "Periods from a sample to the first force that answers it. Feedback takes 0 in lockstep only.", 2, ge=0, le=60
    )
    horizon: Whole = key("How many periods MPC looks ahead.", 40, ge=1)
    moves: Whole | None = key(
        "While a limit binds, choose only so many moves, the later ones held ever longer. It is quicker on a long "
        "horizon, and for linear MPC with no `limits`.",
        ge=2,
    )
    cost: ControlCost | None = key("What MPC minimises. Without it, the weights and orders are tuned.")
    modes: Whole | None = key("The modes in the observer and the prediction. By default tuned, else all.", ge=1, le=400)
    uncertainty: Number = key(
        "The share of error in stiffness, either way, that tuning allows for.", 0.05, ge=0, le=0.5
    )
    observer_rate: Positive | None = key(
        "How fast the observer follows a mode that its sensors see averagely (1/s). By default tuned, else half the "
        "fundamental's angular frequency."
    )
    observer_tilt: Number | None = key(
        "That rate goes as the mode's frequency to this power. By default tuned, else 0.", ge=-3, le=3
    )
    solver: Annotated[Literal["osqp", "daqp"], ANY_CASE] = key(
        "MPC's solver. `daqp` is exact; `check` times both.", "osqp"
    )
    observer: Annotated[Literal["kalman", "exact"], ANY_CASE] = key(
        "`exact` takes the simulated plant's true state, in lockstep only.", "kalman"
    )
    prediction: Annotated[Literal["nonlinear", "linear"], ANY_CASE] = key(
        "`linear` runs linear MPC on a nonlinear model, linearised at rest.", "nonlinear"
    )
    damping: ByActuator[NotNegative] | None = key(
        "The gain of `damping` and `shaping` (N s/m): one number, or some by actuator. By default chosen."
    )
    stiffness: ByActuator[NotNegative] | None = key("The spring of `shaping` (N/m), likewise. By default chosen.")
    set_point: ByActuator[Number] | None = key(
        "Where `shaping` holds each actuator's place (m). One that is not named bears no static force."
    )
    ramp: NotNegative | None = key(
        "How long the set point takes to rise (s). By default 3 periods of the fundamental, doubled until the way is "
        "clear."
    )
    velocity: Annotated[Literal["measured", "estimated"], ANY_CASE] | None = key(
        "Where `damping` and `shaping` get it. `measured` needs a velocity sensor at each actuator, with its width and "
        "field, and for `shaping` a displacement sensor too. It is the default where it can be."
    )
    pose: ByName | None = key(
        "Where MPC holds the linkage, with whatever constant forces that takes. By default `plan.target`, else where "
        "it settles from `initial`."
    )
    excite: Excite = key("The test signal of the controller `excite`.", Excite())
    trigger: Annotated[Trigger | None, BeforeValidator(_pin, json_schema_input_type=Trigger | Literal["pin"])] = key(
        "What starts a run: `pin` for the board's trigger pin, or a sensor's level. By default it starts at once."
    )


class Link(Options):
    baud: Whole = key("The serial line's rate (bit/s), which must be the firmware's.", 1_000_000, ge=300, le=10**9)
    watchdog: Positive | None = key(
        "With no command for this long (s), the device zeroes its outputs. By default 0.25, and at least 5 periods."
    )


class Disturbance(Options):
    t: NotNegative = key("It is added to the state at the sample nearest this time (s).", ...)
    displacement: ByName | None = key("A shape (m).")
    velocity: ByName | None = key("A velocity (m/s). A linkage gets it by the least impulse that its joints allow.")


class Stall(Options):
    t: NotNegative = key("When it begins (s).", ...)
    duration: Positive = key("How long it lasts (s).", ...)


class ChannelFault(Options):
    t: NotNegative = key("From this time on (s).", 0.0)
    name: str = key("The channel's name.", ...)


class Faults(Options):
    drop: Probability = key("The chance that a frame is lost, either way, the handshake included.", 0.0)
    corrupt: Probability = key("The chance that one of its bits flips.", 0.0)
    duplicate: Probability = key("The chance that it comes twice.", 0.0)
    delay: Probability = key("The chance that it comes late.", 0.0)
    delay_periods: Whole = key("How many periods late.", 3, ge=1, le=10_000)
    batch: NotNegative = key(
        "The line hands over the device's bytes only this often (s): 4.1e-3 through an Uno's USB bridge, and 16e-3 "
        "through an FTDI's.",
        0.0,
    )
    stall: Stall | None = key("The line holds every frame, and delivers them at the end.")
    unplug: NotNegative | None = key("When the port vanishes (s). The device keeps its power.")
    reboot: NotNegative | None = key("When the device restarts (s).")
    emergency_stop: NotNegative | None = key("When the stop input opens (s).")
    stuck_sensor: ChannelFault | None = key("A sensor reads its full range.")
    reversed_actuator: ChannelFault | None = key("An actuator pushes the wrong way.")


class Sim(Options):
    parameters: Parameters = key("Other values for `model.parameters`.", {})
    initial: Initial | None = key("It replaces `initial` as a whole.")
    actuators: Annotated[dict[str, ActuatorHardware], NO_NULLS] = key(
        "By name, other values for a place, `channel`, `bandwidth`, `bits`, `gain`, `offset` or `full_scale`.", {}
    )
    sensors: Annotated[dict[str, SensorHardware], NO_NULLS] = key(
        "By name, other values for a place, `channel`, `bandwidth`, `bits`, `gain`, `offset`, `range` or `noise`.", {}
    )
    refine: Whole | None = key(
        "How many times finer the plant's grid and step are. By default they are converged under feedback from "
        "sensors, and else the model's own.",
        ge=1,
        le=100,
    )
    substeps: Whole = key("The plant's step is divided by this, on the same grid.", 1, ge=1, le=1000)
    disturbances: list[Disturbance] = key("A list of plucks or blows during the run.", [], max_length=100)
    release: Positive = key("With a trigger: from arming until the plant is let go and the pin goes low (s).", 0.1)
    faults: Faults = key("Faults to inject. Their times count from sample 0.", Faults())
    seed: Whole = key("The seed of the noise and the faults.", 0, ge=0)


class RigFile(Options):
    """A subclass adds the `model`, whose keys depend on its kind."""

    kind: ClassVar[str]  # in words
    foreign_keys: ClassVar[tuple[str, ...]]  # of the sections here, those that are for another kind

    format: Whole = key(f"The version of this file's format: {FORMAT}.", ..., ge=1)
    initial: Initial = key("How the motion starts. By default at rest.", Initial())
    actuators: Annotated[dict[ChannelName, Actuator], NO_NULLS] = key(
        "What pushes on the rig, by name.", {}, max_length=MAX_ACTUATORS
    )
    sensors: Annotated[dict[ChannelName, Sensor], NO_NULLS] = key("What reads it, by name.", {}, max_length=MAX_SENSORS)
    limits: Annotated[dict[ChannelName, Limit], NO_NULLS] = key(
        "Bounds on the motion, by name. A plan keeps them, and in MPC they are soft.", {}, max_length=32
    )
    plan: Plan | None = key("The optimal control problem that `dmctrl plan` solves.")
    control: Control = key("The loop and its controller.", Control())
    link: Link = key("The serial link to the device.", Link())
    sim: Sim = key("How the simulated rig differs from the model. The controller never reads it.", Sim())
