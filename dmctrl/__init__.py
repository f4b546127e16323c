"""Vibration control by discrete mechanics: from a Lagrangian to forces on a serial port.

The names in `dmctrl.__all__` are the public API, and keep working in every later release. Submodules, `dmctrl_bridge`
and `dmctrl_sim` are internal.

- **Names.** A job on a rig is a bare verb or the thing that it makes, such as `plan` or `state_space`. Reading or
  writing a file is a verb and a noun, such as `load_plan`. A keyword has the name of the command's option.
- **Rigs.** `rig` is a `Rig`, or anything that `load_rig` takes. A plan or a log is the object or its path.
- **Units** are SI. Forces are in newtons along +u, unless a channel's `kind` gives another unit.
- **Shapes.** Time runs down the rows. Channels are columns in the rig's order, or a dict by name.
- **Results** that are dicts have the keys of the command's `--json`. A later release may add keys.
- **Errors** derive from `DmctrlError`. Warnings are in the result; those of `load_rig`, `plan`, `run` and `bench` also
  go to the logger "dmctrl" as they arise.
- **`progress`** is a function that is told the fraction done. It must return at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from dmctrl.core.version import __version__ as __version__

# Each name loads on first use, so that the command line starts at once. The groups are the manual's.
_API = {
    "Rigs": {
        "load_rig": "dmctrl.rigfile.loader",
        "Rig": "dmctrl.rigfile.rig",
        "init_rig": "dmctrl.rigfile.template",
        "check": "dmctrl.jobs.checking",
    },
    "Simulating and planning": {
        "simulate": "dmctrl.jobs.offline",
        "Trajectory": "dmctrl.planning.trajectory",
        "plan": "dmctrl.jobs.offline",
        "Plan": "dmctrl.planning.trajectory",
        "load_plan": "dmctrl.planning.trajectory",
        "sensitivity": "dmctrl.jobs.sensitivities",
    },
    "Running": {
        "run": "dmctrl.jobs.running",
        "RunResult": "dmctrl.runtime.result",
        "run_lockstep": "dmctrl.jobs.lockstep",
        "Measurement": "dmctrl.control.controller",
        "rerun": "dmctrl.jobs.rerunning",
        "serve": "dmctrl.jobs.serving",
        "sweep": "dmctrl.jobs.sweeps.sweeping",
        "launch": "dmctrl.jobs.launches.launching",
    },
    "Logs and plots": {
        "load_log": "dmctrl.log.reader",
        "Log": "dmctrl.log.reader",
        "recover_log": "dmctrl.log.recovery",
        "plot": "dmctrl.viz.plots",
    },
    "Identifying and tuning": {
        "identify_modes": "dmctrl.jobs.identifying",
        "fit_rig": "dmctrl.jobs.fitting",
        "tune": "dmctrl.jobs.tuning",
    },
    "Equations and matrices": {
        "derive": "dmctrl.jobs.deriving",
        "port_hamiltonian": "dmctrl.jobs.deriving",
        "PortHamiltonian": "dmctrl.mechanics.port_hamiltonian",
        "state_space": "dmctrl.jobs.state_space",
    },
    "Hardware": {
        "list_ports": "dmctrl_bridge.discovery",
        "build_firmware": "dmctrl_bridge.firmware",
        "flash_firmware": "dmctrl_bridge.firmware",
        "bench": "dmctrl.jobs.benching",
    },
    "Errors": {
        "DmctrlError": "dmctrl.core.errors",
        "InputError": "dmctrl.core.errors",
        "NoSolutionError": "dmctrl.core.errors",
        "FaultError": "dmctrl.runtime.result",
        "RunInterrupted": "dmctrl.runtime.result",
    },
}
_HOMES = {name: module for group in _API.values() for name, module in group.items()}

if TYPE_CHECKING:
    from dmctrl.control.controller import Measurement as Measurement
    from dmctrl.core.errors import DmctrlError as DmctrlError
    from dmctrl.core.errors import InputError as InputError
    from dmctrl.core.errors import NoSolutionError as NoSolutionError
    from dmctrl.jobs.benching import bench as bench
    from dmctrl.jobs.checking import check as check
    from dmctrl.jobs.deriving import derive as derive
    from dmctrl.jobs.deriving import port_hamiltonian as port_hamiltonian
    from dmctrl.jobs.fitting import fit_rig as fit_rig
    from dmctrl.jobs.identifying import identify_modes as identify_modes
    from dmctrl.jobs.launches.launching import launch as launch
    from dmctrl.jobs.lockstep import run_lockstep as run_lockstep
    from dmctrl.jobs.offline import plan as plan
    from dmctrl.jobs.offline import simulate as simulate
    from dmctrl.jobs.rerunning import rerun as rerun
    from dmctrl.jobs.running import run as run
    from dmctrl.jobs.sensitivities import sensitivity as sensitivity
    from dmctrl.jobs.serving import serve as serve
    from dmctrl.jobs.state_space import state_space as state_space
    from dmctrl.jobs.sweeps.sweeping import sweep as sweep
    from dmctrl.jobs.tuning import tune as tune
    from dmctrl.log.reader import Log as Log
    from dmctrl.log.reader import load_log as load_log
    from dmctrl.log.recovery import recover_log as recover_log
    from dmctrl.mechanics.port_hamiltonian import PortHamiltonian as PortHamiltonian
    from dmctrl.planning.trajectory import Plan as Plan
    from dmctrl.planning.trajectory import Trajectory as Trajectory
    from dmctrl.planning.trajectory import load_plan as load_plan
    from dmctrl.rigfile.loader import load_rig as load_rig
    from dmctrl.rigfile.rig import Rig as Rig
    from dmctrl.rigfile.template import init_rig as init_rig
    from dmctrl.runtime.result import FaultError as FaultError
    from dmctrl.runtime.result import RunInterrupted as RunInterrupted
    from dmctrl.runtime.result import RunResult as RunResult
    from dmctrl.viz.plots import plot as plot
    from dmctrl_bridge.discovery import list_ports as list_ports
    from dmctrl_bridge.firmware import build_firmware as build_firmware
    from dmctrl_bridge.firmware import flash_firmware as flash_firmware
else:  # a type checker must not take any other name for ours
    __all__ = sorted([*_HOMES, "__version__"])

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'dmctrl' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
