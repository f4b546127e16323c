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

import lazy_loader

# Each name in __init__.pyi loads on first use, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
