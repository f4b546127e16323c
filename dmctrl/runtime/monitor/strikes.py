"""The evidence against feedback, over several findings of the on-off test."""

from collections.abc import Sequence

from dmctrl.runtime.monitor.modal_table import ModalTable
from dmctrl.runtime.monitor.on_off_test import Finding, Verdict

_ENOUGH = 3
_SAME_LINE = 0.05  # in frequency


class Strikes:
    """They are counted against one line, and are forgotten when that line is cleared or a load shows."""

    def __init__(self, table: ModalTable, damped_modes: Sequence[bool]) -> None:
        self._table, self._damped_modes = table, damped_modes
        self.count, self._turn = 0, 0.0
        self.convict = False

    def add(self, finding: Finding) -> bool:
        """Whether it is a strike."""
        if not finding.lines:
            return False
        turn, verdict = finding.lines[0].turn, finding.verdict
        is_idle = verdict is Verdict.IDLES and self._damped_modes[self._table.nearest(turn)]
        if is_strike := is_idle or verdict in (Verdict.FEEDS, Verdict.SUSTAINS, Verdict.OPPOSES):
            self.count, self._turn = self.count + 1, turn
            self.convict = finding.is_conclusive or self.count >= _ENOUGH
        elif verdict is Verdict.DAMPS and abs(turn - self._turn) < _SAME_LINE * turn:
            self.count = 0
        return is_strike
