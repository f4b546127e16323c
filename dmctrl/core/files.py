"""Reading and writing files so that a failure has a message and loses nothing."""

import errno
import hashlib
import os
import re
import secrets
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedIOBase, BufferedRandom
from pathlib import Path
from typing import BinaryIO, NamedTuple

from charset_normalizer import from_bytes
from platformdirs import user_cache_dir

from dmctrl.core.errors import InputError, quoted
from dmctrl.core.types import StrPath

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_WRITE_FAILURES = {
    errno.ENOSPC: "the disk is full. Free some space, or write to another disk.",
    errno.EDQUOT: "your disk quota is used up. Free some space, or write to another disk.",
    errno.EFBIG: "the file is larger than this disk or 'ulimit -f' allows. Raise that limit, or write to another disk.",
}


def cache_folder() -> Path:
    return Path(os.environ.get("DMCTRL_CACHE") or user_cache_dir("dmctrl", appauthor=False))


class Writer(NamedTuple):
    """A command, as the author of one kind of output, which no other command may replace.

    A CSV table or a .hex image has no room for a mark, and a mark would outlast a user's edits. So a command leaves a
    receipt in the user's cache: an empty file, named by a digest of the command and the bytes that it wrote.
    """

    command: str
    recognises: Callable[[Path], bool] | None = None  # for a format that says what it is, and so needs no receipt

    def wrote(self, path: Path) -> bool:
        if self.recognises:
            return self.recognises(path)
        with suppress(OSError), path.open("rb") as stream:
            return self._receipt(stream).exists()
        return False

    def sign(self, stream: BufferedIOBase) -> None:
        if self.recognises:
            return
        with suppress(OSError):  # without a receipt the file is only never replaced
            receipt = self._receipt(stream)
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()

    def _receipt(self, stream: BufferedIOBase) -> Path:
        stream.seek(0)
        digest = hashlib.sha256(f"{self.command}\n".encode())
        while block := stream.read(2**18):
            digest.update(block)
        return cache_folder() / "receipts" / digest.hexdigest()[:32]


def shipped(folder: str) -> Path:
    """A folder of the repository that is installed as data: inside the package, or in a checkout beside it."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "data" / Path(folder).name
    return installed if installed.is_dir() else package.parent / folder


def open_input(path: StrPath, what: str) -> BinaryIO:
    """Open the user's `what` (a plan, a log) for reading."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise InputError(f"{path}: this is not a file. Give the path of the {what}.")
        return Path(path).open("rb")
    except FileNotFoundError:
        raise InputError(f"{path}: no such file. Check the path of the {what}.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot read the {what}: {error.strerror}. Check the path.") from None
    except ValueError:
        raise _not_a_path(path) from None


def _not_a_path(path: StrPath) -> InputError:
    return InputError(f"{quoted(str(path))}: no path here can hold these characters. Choose another name.")


def decode(data: bytes) -> str:
    """Text as editors save it, with plain line ends and spaces."""
    # The defaults suit prose. By them a table's signs and separators are noise, and many in cp1252 are refused.
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=0.5, steps=1, chunk_size=2**16)
    match = min(matches, key=lambda match: (match.encoding != "utf_8", match), default=None)  # UTF-8 is no accident
    if match is None:
        raise InputError("this is not text in UTF-8, UTF-16 or cp1252. Check the path, or export it as UTF-8 text.")
    return re.sub("\r\n?", "\n", str(match)).replace("\N{NO-BREAK SPACE}", " ").rstrip("\x1a")


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put the file's name before the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def cannot_write(path: StrPath, error: OSError) -> InputError:
    cause = _WRITE_FAILURES.get(error.errno or 0, f"{error.strerror or error}. Choose another path.")
    return InputError(f"{path}: cannot write here: {cause}")


def check_output(path: StrPath, *others: StrPath | None, writer: Writer | None = None) -> None:
    """Refuse, before any long work, an output path that cannot work or that is one of the job's other files.

    With a `writer`, a file that it did not write is refused too, unless that file is empty.
    """
    try:
        target = Path(os.path.realpath(path))  # unlike Path.resolve, it takes a loop of links
        if os.path.lexists(target) and not target.is_file():
            raise InputError(f"{path}: this is a folder or a device. Give the name of a file to write.")
        if not target.parent.is_dir():
            raise InputError(f"{path}: the folder {Path(path).parent} does not exist. Create it first.")
        if not all(os.access(place, os.W_OK) for place in (target.parent, target) if place.exists()):
            raise InputError(f"{path}: cannot write here: it or its folder is read-only. Choose another path.")
    except OSError as error:
        raise cannot_write(path, error) from None
    except ValueError:
        raise _not_a_path(path) from None
    if any(other is not None and _is_same(other, target) for other in others):
        raise InputError(f"{path}: the command also uses this file, and would overwrite it. Choose another name.")
    if writer and target.exists() and target.stat().st_size and not writer.wrote(target):
        raise InputError(
            f"{path}: this file would be lost, and is not known as an unchanged output of 'dmctrl {writer.command}'. "
            "Choose another name, or remove the file first."
        )


def check_log(path: StrPath, *others: StrPath | None) -> None:
    """The recorder moves an earlier log aside, and must not move any other file."""
    writer = Writer("run", lambda path: path.suffix.lower() == ".mcap" or starts_as_log(path, "earlier file"))
    check_output(path, *others, writer=writer)


def starts_as_log(path: StrPath, what: str) -> bool:
    with open_input(path, what) as stream:
        return stream.read(5) == b"\x89MCAP"


def npz_entries(path: Path) -> set[str]:
    """The names in an .npz file. Any other file has none."""
    with suppress(zipfile.BadZipFile, OSError, ValueError, NotImplementedError), zipfile.ZipFile(path) as archive:
        return {name.removesuffix(".npy") for name in archive.namelist()}
    return set()


def _is_same(path: StrPath, target: Path) -> bool:
    """Also by another letter case, on a disk that ignores it."""
    try:
        return Path(os.path.realpath(path)) == target or target.samefile(path)
    except (OSError, ValueError):
        return False


@contextmanager
def write_whole(path: StrPath, writer: Writer | None = None) -> Iterator[BinaryIO]:
    """Write beside `path` and rename at the end, so that the file appears whole or not at all.

    Only a cache, which holds nobody's work, goes without a `writer`.
    """
    check_output(path, writer=writer)
    target = Path(path).resolve()
    partial = target.with_name(f".dmctrl-{secrets.token_hex(6)}.part")
    try:
        with _scratch(partial) as stream:
            with suppress(OSError, NotImplementedError, TypeError):  # no earlier file, or no permissions on this disk
                os.chmod(stream.fileno(), target.stat().st_mode)  # noqa: PTH101 (it may have no name yet)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if writer:
                writer.sign(stream)
        partial.replace(target)
    except OSError as error:
        raise cannot_write(path, error) from None
    except ValueError as error:
        # Stopped between two entries, a zip file fails as it closes, and so hides what stopped it.
        if isinstance(stop := error.__context__, KeyboardInterrupt | SystemExit):
            raise stop from None
        raise
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def _scratch(path: Path) -> Iterator[BufferedRandom]:
    """A new file. On Linux it gets its name only when it is whole, so that not even SIGKILL leaves a part behind."""
    with ExitStack() as cleanup:
        try:
            descriptors = os.open("/proc/self/fd", os.O_RDONLY)
            cleanup.callback(os.close, descriptors)
            nameless = os.open(path.parent, os.O_TMPFILE | os.O_RDWR, 0o666)
        except (OSError, AttributeError):  # another system, or a disk that cannot
            nameless = None
        with path.open("x+b") if nameless is None else os.fdopen(nameless, "r+b") as stream:
            yield stream
            if nameless is not None:
                os.link(str(nameless), path, src_dir_fd=descriptors)


def write_cache(path: Path, content: bytes) -> None:
    with suppress(OSError, InputError):  # a cache that cannot be written costs only time
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(path) as stream:
            stream.write(content)
