"""What a watcher of a run must be told first, and the live page's process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dmctrl.control.stability import Design
from dmctrl.core.errors import InputError
from dmctrl.core.worker import Channel, Worker
from dmctrl.models.field.model import FieldRig
from dmctrl.rigfile.rig import Rig
from dmctrl.viz.view import Estimator

_START_S, _END_S = 30, 2


def description(rig: Rig, controller: str, port: str, made: Design | None) -> tuple[dict[str, Any], Estimator | None]:
    """The arguments of a View."""
    meta = {key: value for key, value in rig.meta().items() if key in ("period", "actuators", "sensors", "rest_energy")}
    meta |= {"name": Path(rig.source.name).stem, "controller": controller, "port": port, **rig.layout()}
    if made is None:
        return meta, None
    lift, rest = made.model.lift, rig.shown(rig.system.coordinate_map @ made.model.lifted(0 * made.model.rest))
    energy = made.models.energy_hessian(rig.system.energy_hessian) if isinstance(rig, FieldRig) else None
    return meta, Estimator(rig.shown((rig.system.coordinate_map @ lift).T).T, rest, energy)


@contextmanager
def live_page(described: tuple[dict[str, Any], Estimator | None], tell: Callable[[str], object]) -> Iterator[Channel]:
    """`tell` is given the page's address."""
    worker, addresses = Worker("dmctrl.viz.live_process"), []
    try:
        worker.channel.send(described)
        worker.channel.flush(_START_S)
        with suppress(EOFError):
            addresses = worker.channel.receive(_START_S)
        if not addresses:
            raise InputError("the live page's server did not start. Check that 127.0.0.1 is up, or drop --live.")
        tell(addresses[0])
        yield worker.channel
    finally:
        worker.finish(_END_S)
