"""The errors that dmctrl raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class DmctrlError(Exception):
    """Base of every error whose message is meant for the user."""


class InputError(DmctrlError):
    """A file, a value or a port is wrong. The message gives the place, the cause and the mend."""


class NoSolutionError(DmctrlError):
    """The input is well formed but has no answer: a solver failed, or the motion or loop is unstable."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The mend for an unknown name, as a sentence."""
    known = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean '{known[close[0]]}'?"
    return f"Choose from: {', '.join(known.values())}." if known else "None is defined."


def quoted(value: object, longest: int = 60) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    text = repr(value)
    return text if len(text) <= longest else text[: longest - 3] + "..."
