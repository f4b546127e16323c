"""What `control.type` names."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from dmctrl.control.controller import Controller
from dmctrl.core.options import Options
from dmctrl.core.registry import Registry
from dmctrl.core.types import Progress
from dmctrl.planning.course import Course
from dmctrl.plant.plant import Plant


class ControllerKind(ABC):
    Options: ClassVar[Any] = Options  # its own keys of `control`
    follows_plan: ClassVar[bool] = False
    by_actuator: ClassVar[tuple[str, ...]] = ()  # the keys that may name actuators

    @classmethod
    @abstractmethod
    def designed(cls, plant: Plant, options: Any, course: Course | None, progress: Progress) -> Controller: ...


CONTROLLERS = Registry[type[ControllerKind]](
    none="dmctrl.control.replay:NoControl",
    replay="dmctrl.control.replay:Replay",
    mpc="dmctrl.control.laws.mpc.law:Mpc",
    lqg="dmctrl.control.laws.lqr:Lqr",
    damping="dmctrl.control.laws.passive.law:DampingInjection",
    shaping="dmctrl.control.laws.passive.law:EnergyShaping",
    pid="dmctrl.control.laws.pid:Pid",
    fuzzy="dmctrl.control.laws.fuzzy:Fuzzy",
    ppf="dmctrl.control.laws.ppf:Ppf",
    fxlms="dmctrl.control.laws.fxlms:FxLms",
    pulse="dmctrl.control.laws.pulse.law:Pulse",
    excite="dmctrl.control.excite:Excite",
)
