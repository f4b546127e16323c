"""A motor or a voice coil that takes volts: L di/dt = v - R i - k rate, and it gives k i."""

from dmctrl.channels.response import TwoPort
from dmctrl.channels.transducer import Transducer
from dmctrl.core.options import key
from dmctrl.core.values import NotNegative, Number, Positive


class VoiceCoil(Transducer):
    role, quantity, unit = "actuator", "force", "V"

    class Options(Transducer.Options):
        resistance: Positive = key("Of a motor or a voice coil, with its amplifier's own (ohm).", ...)
        constant: Number = key("Its torque or force constant (N m/A, N/A), which is also its back-EMF constant.", ...)
        inductance: NotNegative | None = key("Of its winding (H). By default it has none.")
        gear: Number | None = key(
            "Its own travel over that of its place, by default 1. On a slide, a motor's is rad/m."
        )

    def scale(self) -> float:
        gear = 1.0 if self.options.gear is None else self.options.gear
        return self.options.constant * gear / self.options.resistance

    def drag(self) -> float:
        """The port's rate is k rate / R, so the back-EMF is R times that."""
        return self.options.resistance

    def two_port(self) -> TwoPort | None:
        """Its state is R i. The output adds the back-EMF, since the structure takes that off as `drag`."""
        if not self.options.inductance:
            return None
        ohms, rate = self.options.resistance, self.options.resistance / self.options.inductance
        return TwoPort(((-rate,),), ((rate, -rate * ohms, 0.0),), (1.0,), (0.0, ohms, 0.0))


class DcMotor(VoiceCoil):
    quantity = "moment"
