"""An inertial actuator: its force acts between the structure and a mass that hangs on it by a spring and a damper."""

import math

from dmctrl.channels.response import TwoPort
from dmctrl.channels.transducer import Transducer
from dmctrl.core.options import key
from dmctrl.core.values import Number, Positive


class ProofMass(Transducer):
    role, quantity, unit, is_inertial = "actuator", "force", "N", True

    class Options(Transducer.Options):
        mass: Positive = key("A proof mass's moving mass (kg). Its housing belongs to the model.", ...)
        frequency: Positive = key("The natural frequency of that mass on its suspension (Hz).", ...)
        damping: Number = key("The damping ratio of that suspension, such as 0.3.", ..., gt=0, le=5)

    def two_port(self) -> TwoPort:
        """The states are the spring's force, and omega times the mass's momentum. It pushes the structure with

        f = u + spring + 2 zeta (omega momentum - m omega rate), and the mass with -f - m x the base's acceleration.
        """
        mass, omega, twice = self.options.mass, 2 * math.pi * self.options.frequency, 2 * self.options.damping
        stiffness, damper = mass * omega**2, twice * mass * omega
        A = (0.0, omega), (-omega, -twice * omega)
        B = (0.0, -stiffness, 0.0), (-omega, omega * damper, -omega * mass)
        return TwoPort(A, B, (1.0, twice), (1.0, -damper, 0.0))
