"""A reader in a process of its own, where one wrong byte can neither crash the program nor take all the memory."""

import logging
import os
import sys
import warnings
from contextlib import suppress

from dmctrl.core.errors import InputError
from dmctrl.core.worker import Worker, channel_to_parent
from dmctrl.tables.reader import Content, Read, Reader

MAX_MEMORY_BYTES = 2**30
_PATIENCE_S = 30


def read_isolated(reader: Reader[Read], content: Content) -> Read:
    worker = Worker("dmctrl.tables.isolation")
    worker.channel.send((reader, content))
    (answer,) = worker.finish(_PATIENCE_S) or [reader.damaged]
    if isinstance(answer, str):
        raise InputError(answer)
    return answer


def _serve() -> None:
    """Answer a reader and a file with what it read, or with a message for the user."""
    if sys.platform == "linux":
        import resource

        for kind, limit in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, MAX_MEMORY_BYTES)):
            with suppress(ValueError):  # it is lower already
                resource.setrlimit(kind, (limit, limit))
    warnings.simplefilter("ignore")
    logging.disable()
    channel = channel_to_parent()
    ((reader, content),) = channel.receive(None)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # a native library prints its own last words
    try:
        channel.send(reader.read(content))
    except InputError as error:
        channel.send(str(error))
    except MemoryError:
        channel.send(
            f"this {reader.noun} is damaged, or unpacks to more than there is room for. Save a shorter stretch."
        )
    except Exception:  # no library has one class for a damaged file
        channel.send(reader.damaged)
    channel.flush(_PATIENCE_S)


if __name__ == "__main__":
    _serve()
