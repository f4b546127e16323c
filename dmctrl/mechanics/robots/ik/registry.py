"""The methods of inverse kinematics, by name."""

from dmctrl.core.registry import Registry
from dmctrl.mechanics.robots.ik.damped import Damped

METHODS = Registry[type[Damped]](
    damped="dmctrl.mechanics.robots.ik.damped:Damped",
    wrist="dmctrl.mechanics.robots.ik.wrist:Wrist",
    fuzzy="dmctrl.mechanics.robots.ik.fuzzy:Fuzzy",
)
