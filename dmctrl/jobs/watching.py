"""What a watcher of a run must be told first, and the live page's process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dmctrl.control.compensator import Compensator
from dmctrl.core.errors import InputError
from dmctrl.core.worker import Channel, Worker
from dmctrl.runtime.job import Job
from dmctrl.viz.view import Estimator

_START_S, _END_S = 30, 2


def description(job: Job, port: str) -> tuple[dict[str, Any], Estimator | None]:
    """The arguments of a View."""
    meta = {key: job.meta[key] for key in ("period", "actuators", "sensors", "rest_energy")}
    meta |= {"name": Path(job.plant.source.name).stem, "controller": job.name, "port": port}
    return meta | job.plant.model.geometry(), estimator(job.compensator)


def estimator(compensator: Compensator | None) -> Estimator | None:
    if compensator is None or compensator.observer is None:
        return None
    law, plant = compensator.law, compensator.law.plant
    energy = None if plant.model.has_large_motion else law.models.energy_hessian(plant.system.energy_hessian)
    at_rest = plant.displacements(law.model.lifted(0 * law.model.rest))
    return Estimator(plant.displacements(law.model.lift.T).T, at_rest, energy)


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
