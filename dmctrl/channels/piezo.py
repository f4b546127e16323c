"""A piezoelectric patch on a voltage amplifier."""

from dmctrl.channels.transducer import Transducer
from dmctrl.core.options import key
from dmctrl.core.values import Number


class Piezo(Transducer):
    role, quantity, unit, needs_width = "actuator", "moment", "V", True

    class Options(Transducer.Options):
        coupling: Number = key("A piezo patch's bending moment for one volt (N m/V).", ...)

    def scale(self) -> float:
        return self.options.coupling
