"""What a channel's `kind` names."""

from typing import Any, ClassVar

from dmctrl.channels.response import RATE, Response, TwoPort
from dmctrl.core import options
from dmctrl.core.registry import Registry
from dmctrl.core.types import Complex


class Transducer:
    """A kind of actuator or sensor. A subclass sets three attributes, and may have an `Options` and a `scale`.

    - `role`: "actuator" or "sensor".
    - `quantity`: what it is to the model. An actuator gives a "force" or a "moment". A sensor reads a "displacement",
      "velocity", "acceleration" or "strain".
    - `unit`: that of its limits, its readings, and its columns in plans and logs.
    - `Options`: a subclass of `Transducer.Options` with its own keys, as pydantic fields. Their values are `options`.
    """

    role: ClassVar[str]
    quantity: ClassVar[str]
    unit: ClassVar[str]
    is_inertial: ClassVar[bool] = False  # it feels a base's motion too
    needs_width: ClassVar[bool] = False  # on a grid

    def __init_subclass__(cls) -> None:
        cls.is_inertial |= getattr(cls, "quantity", "") == "acceleration"

    class Options(options.Options):
        pass

    def __init__(self, options: Any) -> None:
        self.options = options

    def scale(self) -> float:
        """An actuator's quantity for one of its units, or a sensor's reading of one SI unit of its quantity."""
        return 1.0

    def drag(self) -> float:
        """What an actuator's input loses for a unit of its port's rate, while that changes slowly."""
        return 0.0

    def two_port(self) -> TwoPort | None:
        """An actuator's further dynamics."""
        return None


def impedance(transducer: Transducer, s: Complex) -> Complex:
    """The force with which an idle actuator resists a unit of its place's rate."""
    at_port = transducer.drag() - Response(two_port=transducer.two_port()).state_space(s)[:, RATE]
    return at_port * transducer.scale() ** 2


ACTUATORS = Registry[type[Transducer]](
    force="dmctrl.channels.mechanical:Force",
    moment="dmctrl.channels.mechanical:Moment",
    torque="dmctrl.channels.mechanical:Torque",
    displacement="dmctrl.channels.mechanical:Shaker",
    piezo="dmctrl.channels.piezo:Piezo",
    dc_motor="dmctrl.channels.coil:DcMotor",
    voice_coil="dmctrl.channels.coil:VoiceCoil",
    proof_mass="dmctrl.channels.proof_mass:ProofMass",
)
LOADS = Registry[type[Transducer]](
    force="dmctrl.channels.mechanical:Force",
    moment="dmctrl.channels.mechanical:Moment",
    torque="dmctrl.channels.mechanical:Torque",
    base="dmctrl.channels.mechanical:Base",
    road="dmctrl.channels.mechanical:Road",
)
SENSORS = Registry[type[Transducer]](
    displacement="dmctrl.channels.mechanical:Displacement",
    position="dmctrl.channels.mechanical:Position",
    velocity="dmctrl.channels.mechanical:Velocity",
    acceleration="dmctrl.channels.mechanical:Acceleration",
    strain="dmctrl.channels.mechanical:Strain",
    force="dmctrl.channels.load_cell:ForceSensor",
    torque="dmctrl.channels.load_cell:TorqueSensor",
    angle="dmctrl.channels.mechanical:Angle",
    encoder="dmctrl.channels.encoder:Encoder",
    angular_velocity="dmctrl.channels.mechanical:AngularVelocity",
    angular_acceleration="dmctrl.channels.mechanical:AngularAcceleration",
)
