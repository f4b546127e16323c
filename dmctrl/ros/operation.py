"""A configured rig as the node sees it: one run after another, and the design that they share."""

import threading
from collections.abc import Mapping

from dmctrl.control.compensator import Compensator, Redirection
from dmctrl.control.following.track import Goal
from dmctrl.control.laws.mpc import retuning
from dmctrl.control.laws.mpc.law import Mpc
from dmctrl.core.errors import DmctrlError, InputError
from dmctrl.core.types import Array
from dmctrl.jobs.remote_run import RemoteSession, Request
from dmctrl.jobs.watching import description
from dmctrl.rigfile.rig import Rig
from dmctrl.viz.view import View


def _as_mpc(compensator: Compensator | None) -> Compensator:
    if compensator is None:
        raise InputError("only the controller 'mpc' has weights and a target.")
    return compensator


class Operation:
    """Call its methods from one thread at a time. Any thread may set `stopped` and then stop `run`."""

    def __init__(self, request: Request, weights: dict[str, float], stopped: threading.Event) -> None:
        """Nothing is armed while `stopped` is set."""
        (self.rig, self._request), self._stopped = request.load(), stopped
        self._design_for(self.rig, weights)
        self.target_note = "none"
        self._goal: Goal | None = None
        self.run, self._is_spent = self._open(), False

    def _design_for(self, rig: Rig, weights: dict[str, float]) -> None:
        job = self._request.job(rig)
        first = job.compensator if job.compensator and isinstance(job.compensator.law, Mpc) else None
        self._design = retuning.with_weights(_as_mpc(first), weights) if weights else first
        self.rig, self.cautions, self._first = rig, list(job.cautions), first
        self._follower = job.compensator.law.follower if job.compensator else None
        self._described = description(job, self._request.port)

    def _open(self) -> RemoteSession:
        """If the loop's process has designed for a longer delay, the laws that it is sent must be for that too."""
        run = RemoteSession(self._request, self.rig, View(*self._described))
        if run.view.longer_delay is not None:
            is_retuned = self._first is not None and self._mpc().law.tuned is not self._first.law.tuned
            try:
                self._design_for(self.rig.with_control(delay=run.view.longer_delay), self.weights if is_retuned else {})
            except DmctrlError:
                run.close("deactivated")
                raise
            self.target_note = "none"
        return run

    def _mpc(self) -> Compensator:
        return _as_mpc(self._design)

    @property
    def weights(self) -> dict[str, float]:
        return {} if self._design is None else retuning.cost_of(self._design).model_dump(include={"a", "c"})

    def arm(self) -> None:
        """A run is armed once, so each but the first has a new process, handshake and log."""
        self._refuse_if_stopped()
        if self._is_spent or self.run.has_ended:
            self.run.close("deactivated")
            self.run = self._open()
        self._is_spent, self._goal = True, self._follower.goal if self._follower else None
        if self._design is not self._first:
            self.run.retune(self._mpc().exported())
        self._refuse_if_stopped()  # a stop after this reaches this very run
        self.run.arm()

    def _refuse_if_stopped(self) -> None:
        if self._stopped.is_set():
            raise InputError("the emergency stop was called. Clean the node up and configure it again.")

    def disarm(self) -> bool:
        """Whether the outputs are known to be zero. A target ends with its run."""
        is_safe = self.run.close("deactivated")
        if self._first is not None and self._mpc().law.reference is not self._first.law.reference:
            law = self._mpc().law.changed(reference=self._first.law.reference)
            self._design, self.target_note = self._mpc().with_law(law), "none"
        return is_safe

    def set_weights(self, weights: dict[str, float]) -> None:
        """Zero stands for the rig's own."""
        cost = retuning.cost_of(self._first or self._mpc())
        chosen = {name: value or getattr(cost, name) for name, value in weights.items()}
        self._take(retuning.with_weights(self._mpc(), chosen))

    def set_target(self, shape: Array) -> None:
        compensator, distance = retuning.with_target(self._mpc(), shape)
        self._take(compensator)
        self.target_note = f"held, {distance:.3g} m rms from what was asked" if len(shape) else "rest"

    def set_reference(self, values: Mapping[str, float]) -> None:
        """For some of the sensors that `control.reference` names. The others stay where they are."""
        if self._follower is None or self._goal is None or (values.keys() - self._goal.signals.keys()):
            raise InputError("it names a sensor that control.reference does not. Give each a first value there.")
        self._goal = goal = self._follower.redirected(self._goal, max(self.run.view.index, 0), values)
        self.run.retune(Redirection(goal.signals, goal.fades[-1].periods))
        self.target_note = "following the reference"

    def _take(self, compensator: Compensator) -> None:
        if self._is_spent and not self.run.has_ended:
            self.run.retune(compensator.exported())
        self._design = compensator
