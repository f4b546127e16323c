"""Vibration control by discrete mechanics: from a Lagrangian to forces on a serial port.

The names in `__all__` are the public API. They load on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from dmctrl.version import __version__

if TYPE_CHECKING:
    from dmctrl.control.controller import Measurement
    from dmctrl.errors import DmctrlError, InputError, NoSolutionError
    from dmctrl.mechanics.port_hamiltonian import PortHamiltonian
    from dmctrl.planning.trajectory import Plan, Trajectory, load_plan
    from dmctrl.report.plots import plot
    from dmctrl.rig.bench import bench
    from dmctrl.rig.checking import check
    from dmctrl.rig.copying import init_rig
    from dmctrl.rig.deriving import derive, port_hamiltonian
    from dmctrl.rig.fitted import fit_rig
    from dmctrl.rig.identifying import identify_modes
    from dmctrl.rig.launching import launch
    from dmctrl.rig.loader import load_rig
    from dmctrl.rig.lockstep import run_lockstep
    from dmctrl.rig.offline import plan, simulate
    from dmctrl.rig.rerunning import rerun
    from dmctrl.rig.result import FaultError, RunInterrupted, RunResult
    from dmctrl.rig.rig import Rig
    from dmctrl.rig.running import run
    from dmctrl.rig.sensitivities import sensitivity
    from dmctrl.rig.simulator import serve
    from dmctrl.rig.state_space import state_space
    from dmctrl.rig.sweeping import sweep
    from dmctrl.rig.tuned import tune
    from dmctrl.runtime.log_reader import Log, load_log
    from dmctrl.runtime.log_recovery import recover_log
    from dmctrl_bridge.discovery import list_ports
    from dmctrl_bridge.firmware import build_firmware, flash_firmware

__all__ = [
    "DmctrlError", "FaultError", "InputError", "Log", "Measurement", "NoSolutionError", "Plan", "PortHamiltonian",
    "Rig", "RunInterrupted", "RunResult", "Trajectory", "__version__", "bench", "build_firmware", "check", "derive",
    "fit_rig", "flash_firmware", "identify_modes", "init_rig", "launch", "list_ports", "load_log", "load_plan",
    "load_rig", "plan", "plot", "port_hamiltonian", "recover_log", "rerun", "run", "run_lockstep", "sensitivity",
    "serve", "simulate", "state_space", "sweep", "tune",
]  # fmt: skip

_HOMES = {
    "dmctrl.control.controller": ("Measurement",),
    "dmctrl.errors": ("DmctrlError", "InputError", "NoSolutionError"),
    "dmctrl.mechanics.port_hamiltonian": ("PortHamiltonian",),
    "dmctrl.planning.trajectory": ("Plan", "Trajectory", "load_plan"),
    "dmctrl.report.plots": ("plot",),
    "dmctrl.rig.bench": ("bench",),
    "dmctrl.rig.checking": ("check",),
    "dmctrl.rig.copying": ("init_rig",),
    "dmctrl.rig.deriving": ("derive", "port_hamiltonian"),
    "dmctrl.rig.fitted": ("fit_rig",),
    "dmctrl.rig.identifying": ("identify_modes",),
    "dmctrl.rig.launching": ("launch",),
    "dmctrl.rig.loader": ("load_rig",),
    "dmctrl.rig.lockstep": ("run_lockstep",),
    "dmctrl.rig.offline": ("plan", "simulate"),
    "dmctrl.rig.rerunning": ("rerun",),
    "dmctrl.rig.result": ("FaultError", "RunInterrupted", "RunResult"),
    "dmctrl.rig.rig": ("Rig",),
    "dmctrl.rig.running": ("run",),
    "dmctrl.rig.sensitivities": ("sensitivity",),
    "dmctrl.rig.simulator": ("serve",),
    "dmctrl.rig.state_space": ("state_space",),
    "dmctrl.rig.sweeping": ("sweep",),
    "dmctrl.rig.tuned": ("tune",),
    "dmctrl.runtime.log_reader": ("Log", "load_log"),
    "dmctrl.runtime.log_recovery": ("recover_log",),
    "dmctrl_bridge.discovery": ("list_ports",),
    "dmctrl_bridge.firmware": ("build_firmware", "flash_firmware"),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'dmctrl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
