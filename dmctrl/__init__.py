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

from dmctrl.version import __version__ as __version__

# Each name loads on first use, so that the command line starts at once. The groups are the manual's.
_API = {
    "Rigs": {
        "load_rig": "dmctrl.rig.loader",
        "Rig": "dmctrl.rig.rig",
        "init_rig": "dmctrl.rig.file.template",
        "check": "dmctrl.rig.analysis.checking",
    },
    "Simulating and planning": {
        "simulate": "dmctrl.rig.plans.offline",
        "Trajectory": "dmctrl.planning.trajectory",
        "plan": "dmctrl.rig.plans.offline",
        "Plan": "dmctrl.planning.trajectory",
        "load_plan": "dmctrl.planning.trajectory",
        "sensitivity": "dmctrl.rig.fits.sensitivities",
    },
    "Running": {
        "run": "dmctrl.rig.runs.running",
        "RunResult": "dmctrl.rig.runs.result",
        "run_lockstep": "dmctrl.rig.runs.lockstep",
        "Measurement": "dmctrl.control.controller",
        "rerun": "dmctrl.rig.runs.rerunning",
        "serve": "dmctrl.rig.runs.simulator",
        "sweep": "dmctrl.rig.sweeps.sweeping",
        "launch": "dmctrl.rig.launches.launching",
    },
    "Logs and plots": {
        "load_log": "dmctrl.runtime.log_reader",
        "Log": "dmctrl.runtime.log_reader",
        "recover_log": "dmctrl.runtime.log_recovery",
        "plot": "dmctrl.report.plots",
    },
    "Identifying and tuning": {
        "identify_modes": "dmctrl.rig.fits.identifying",
        "fit_rig": "dmctrl.rig.fits.fitted",
        "tune": "dmctrl.rig.designs.tuned",
    },
    "Equations and matrices": {
        "derive": "dmctrl.rig.analysis.deriving",
        "port_hamiltonian": "dmctrl.rig.analysis.deriving",
        "PortHamiltonian": "dmctrl.mechanics.port_hamiltonian",
        "state_space": "dmctrl.rig.analysis.state_space",
    },
    "Hardware": {
        "list_ports": "dmctrl_bridge.discovery",
        "build_firmware": "dmctrl_bridge.firmware",
        "flash_firmware": "dmctrl_bridge.firmware",
        "bench": "dmctrl.rig.runs.bench",
    },
    "Errors": {
        "DmctrlError": "dmctrl.errors",
        "InputError": "dmctrl.errors",
        "NoSolutionError": "dmctrl.errors",
        "FaultError": "dmctrl.rig.runs.result",
        "RunInterrupted": "dmctrl.rig.runs.result",
    },
}
_HOMES = {name: module for group in _API.values() for name, module in group.items()}

if TYPE_CHECKING:
    from dmctrl.control.controller import Measurement as Measurement
    from dmctrl.errors import DmctrlError as DmctrlError
    from dmctrl.errors import InputError as InputError
    from dmctrl.errors import NoSolutionError as NoSolutionError
    from dmctrl.mechanics.port_hamiltonian import PortHamiltonian as PortHamiltonian
    from dmctrl.planning.trajectory import Plan as Plan
    from dmctrl.planning.trajectory import Trajectory as Trajectory
    from dmctrl.planning.trajectory import load_plan as load_plan
    from dmctrl.report.plots import plot as plot
    from dmctrl.rig.analysis.checking import check as check
    from dmctrl.rig.analysis.deriving import derive as derive
    from dmctrl.rig.analysis.deriving import port_hamiltonian as port_hamiltonian
    from dmctrl.rig.analysis.state_space import state_space as state_space
    from dmctrl.rig.designs.tuned import tune as tune
    from dmctrl.rig.file.template import init_rig as init_rig
    from dmctrl.rig.fits.fitted import fit_rig as fit_rig
    from dmctrl.rig.fits.identifying import identify_modes as identify_modes
    from dmctrl.rig.fits.sensitivities import sensitivity as sensitivity
    from dmctrl.rig.launches.launching import launch as launch
    from dmctrl.rig.loader import load_rig as load_rig
    from dmctrl.rig.plans.offline import plan as plan
    from dmctrl.rig.plans.offline import simulate as simulate
    from dmctrl.rig.rig import Rig as Rig
    from dmctrl.rig.runs.bench import bench as bench
    from dmctrl.rig.runs.lockstep import run_lockstep as run_lockstep
    from dmctrl.rig.runs.rerunning import rerun as rerun
    from dmctrl.rig.runs.result import FaultError as FaultError
    from dmctrl.rig.runs.result import RunInterrupted as RunInterrupted
    from dmctrl.rig.runs.result import RunResult as RunResult
    from dmctrl.rig.runs.running import run as run
    from dmctrl.rig.runs.simulator import serve as serve
    from dmctrl.rig.sweeps.sweeping import sweep as sweep
    from dmctrl.runtime.log_reader import Log as Log
    from dmctrl.runtime.log_reader import load_log as load_log
    from dmctrl.runtime.log_recovery import recover_log as recover_log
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
