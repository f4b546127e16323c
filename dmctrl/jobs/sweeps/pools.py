"""Where a sweep's cases run: in local processes, or on a Dask cluster. Both yield (number, outcome) as cases end."""

import select
from collections import deque
from collections.abc import Generator
from typing import Any, TypeAlias

from dmctrl.core.errors import InputError
from dmctrl.core.worker import Channel, Worker
from dmctrl.jobs.sweeps.case import Study, failure, run_case

Outcomes: TypeAlias = Generator[tuple[int, dict[str, Any]], None, None]
_DIED = "its worker process died. It may have run out of memory."
_PATIENCE_S = 60.0
_CONNECT_S = 5.0


def locally(study: Study, cases: dict[int, dict[str, Any]], jobs: int) -> Outcomes:
    waiting = deque(cases)
    workers: dict[Channel, Worker] = {}
    busy: dict[Channel, int] = {}
    # Cases that differ only under `sim` share a tuning: the first runs alone, and leaves it in the cache.
    width = 1 if all(key.startswith("sim.") for case in cases.values() for key in case) else jobs
    try:
        while waiting or busy:
            while len(workers) < min(jobs, len(waiting) + len(busy)):
                worker = Worker("dmctrl.jobs.sweeps.case")
                workers[worker.channel] = worker
                worker.channel.send(study)
                worker.channel.flush(_PATIENCE_S)
            for channel in workers:
                if waiting and channel not in busy and len(busy) < width:
                    busy[channel] = waiting.popleft()
                    channel.send(cases[busy[channel]])
                    channel.flush(_PATIENCE_S)
            for channel in select.select(list(workers), [], [], 0.5)[0]:  # Windows sees no Ctrl-C while it waits
                try:
                    outcomes = channel.receive(0)
                except EOFError:
                    workers.pop(channel).finish(0)
                    outcomes = [failure("crashed", _DIED)]
                if outcomes and channel in busy:
                    width = jobs
                    yield busy.pop(channel), outcomes[0]
    finally:
        for worker in workers.values():
            worker.finish(0)


def on_cluster(study: Study, cases: dict[int, dict[str, Any]], address: str) -> Outcomes:
    try:
        import distributed
    except ImportError:
        raise InputError("--scheduler needs Dask. Install it with: pip install 'dask[distributed]'") from None
    dask: Any = distributed  # it is only partly typed
    try:
        client = dask.Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers: {error}. Check that it runs there.") from None
    with client:
        # A run switches its whole process's garbage collection and BLAS threads.
        if any(threads > 1 for threads in client.nthreads().values()):
            raise InputError(f"{address}: a worker has several threads. Start each with --nthreads 1.")
        shared = client.submit(_itself, [study], pure=False)
        numbers = {client.submit(_run_packed, shared, _Packed(case), pure=False): n for n, case in cases.items()}
        for future in dask.as_completed(numbers, loop=client.loop):
            try:
                outcome = future.result()
            except dask.KilledWorker:
                outcome = failure("crashed", _DIED)
            except (OSError, dask.CancelledError) as error:
                raise InputError(f"{address}: lost the cluster: {error}. Run the same sweep to resume.") from None
            yield numbers[future], outcome


class _Packed:
    """Dask looks for tasks and keys inside a plain dict."""

    def __init__(self, case: dict[str, Any]) -> None:
        self.case = case


def _itself(studies: list[Study]) -> Study:
    return studies[0]


def _run_packed(study: Study, packed: _Packed) -> dict[str, Any]:
    return run_case(study, packed.case)
