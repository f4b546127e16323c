"""The errors that dmctrl raises on purpose."""

import logging
import re
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

_OURS = str(Path(__file__).parents[1])
_LONGEST_WORD = 200  # matching is quadratic in it


class DmctrlError(Exception):
    """Base of every error that dmctrl raises on purpose. `str(error)` is a message meant for the user."""


class InputError(DmctrlError):
    """A file, a value or a port is wrong, or an output cannot be written. A command exits with 2.

    The message gives the place, the cause and the fix.
    """


class NoSolutionError(DmctrlError):
    """The input is well formed but has no answer. A command exits with 3.

    The limits cannot be kept, a solver did not converge, or the motion or the loop is unstable.
    """


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The fix for an unknown name, as a sentence."""
    known = {choice.lower(): printable(choice) for choice in choices}
    if close := get_close_matches(word[:_LONGEST_WORD].lower(), known, n=1):
        return f"Did you mean '{known[close[0]]}'?"
    return f"Choose from: {', '.join(known.values())}." if known else "None is defined."


def printable(text: str) -> str:
    """With an escape for each character that a terminal would obey, or that a file or a picture cannot hold."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def quoted(value: object, longest: int = 60) -> str:
    """A user's value for a message: short, and with control characters escaped."""
    text = repr(value)
    return text if len(text) <= longest else text[: longest - 3] + "..."


def log_warnings(*warnings: str) -> None:
    """To the logger "dmctrl", as they arise."""
    for warning in warnings:
        logging.getLogger("dmctrl").warning(warning)


def where_and_why(error: BaseException) -> str:
    """The error, and the user's line that led to it."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    frames = [
        frame for frame in frames if not (re.search("^<|-packages", frame.filename) or frame.filename.startswith(_OURS))
    ] or frames
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{place}: {error}"


@contextmanager
def user_code(what: str) -> Iterator[None]:
    """Any error in it is bad input."""
    try:
        yield
    except DmctrlError:
        raise
    except Exception as error:
        raise InputError(f"{what} raised {where_and_why(error)}. Fix that code.") from error
