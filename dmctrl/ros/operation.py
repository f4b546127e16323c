"""A configured rig as the node sees it: one run after another, and the design that they share."""

import threading
from dataclasses import replace

from dmctrl.errors import InputError
from dmctrl.report.view import View
from dmctrl.rig.designs import retuning
from dmctrl.rig.designs.mpc_design import MpcDesign
from dmctrl.rig.runs.remote_run import RemoteRun, Request
from dmctrl.rig.runs.watching import description
from dmctrl.types import Array


class Operation:
    """Call its methods from one thread at a time. Any thread may set `stopped` and then stop `run`."""

    def __init__(self, request: Request, weights: dict[str, float], stopped: threading.Event) -> None:
        """Nothing is armed while `stopped` is set."""
        (self.rig, self._request), self._stopped = request.load(), stopped
        job = self._request.job(self.rig)
        self.cautions = job.cautions
        self._first = self._design = job.design if isinstance(job.design, MpcDesign) else None
        self._described = description(self.rig, job.name, request.port, job.design)
        if weights:
            self._design = retuning.with_weights(self._mpc(), weights)
        self.target_note = "none"
        self.run, self._is_spent = self._open(), False

    def _open(self) -> RemoteRun:
        return RemoteRun(self._request, self.rig, View(*self._described))

    def _mpc(self) -> MpcDesign:
        if self._design is None:
            raise InputError("only the controller 'mpc' has weights and a target.")
        return self._design

    @property
    def weights(self) -> dict[str, float]:
        return {} if self._design is None else retuning.cost_of(self._design).model_dump(include={"a", "c"})

    def arm(self) -> None:
        """A run is armed once, so each but the first has a new process, handshake and log."""
        self._refuse_if_stopped()
        if self._is_spent or self.run.has_ended:
            self.run.close("deactivated")
            self.run = self._open()
        self._is_spent = True
        if self._design is not self._first:
            self.run.adopt(self._mpc().controller.law())
        self._refuse_if_stopped()  # a stop after this reaches this very run
        self.run.arm()

    def _refuse_if_stopped(self) -> None:
        if self._stopped.is_set():
            raise InputError("the emergency stop was called. Clean the node up and configure it again.")

    def disarm(self) -> bool:
        """Whether the outputs are known to be zero. A target ends with its run."""
        is_safe = self.run.close("deactivated")
        if self._first is not None and self._mpc().reference is not self._first.reference:
            self._design, self.target_note = replace(self._mpc(), reference=self._first.reference), "none"
        return is_safe

    def set_weights(self, weights: dict[str, float]) -> None:
        """Zero stands for the rig's own."""
        own = retuning.cost_of(self._first or self._mpc())
        self._take(
            retuning.with_weights(self._mpc(), {name: value or getattr(own, name) for name, value in weights.items()})
        )

    def set_target(self, shape: Array) -> None:
        made, distance = retuning.with_target(self._mpc(), shape)
        self._take(made)
        self.target_note = f"held, {distance:.3g} m rms from what was asked" if len(shape) else "rest"

    def _take(self, made: MpcDesign) -> None:
        law = made.controller.law()
        if self._is_spent and not self.run.has_ended:
            self.run.adopt(law)
        self._design = made
