"""The recorder's process. It finishes the log even if the loop's process is killed."""

import gc
import itertools
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dmctrl.core.worker import Channel, OtherCores, channel_to_parent, defer_to_the_loop, give_way
from dmctrl.log.writer import LogWriter

_FLUSH_S = 0.05  # what a crash of this process can lose


def record(channel: Channel) -> None:
    (path, meta), *batches = channel.receive(None)  # a run that is stopped at once has sent its end too
    with _started(path, meta) as (writer, kept):
        channel.send(("opened", kept and kept.name))
        flushed, others = time.monotonic(), OtherCores()
        gc.freeze()  # a collection of all that is loaded would take 10 ms
        try:
            while True:
                for method, *arguments in itertools.chain.from_iterable(batches):
                    getattr(writer, method)(*arguments)
                    give_way()  # or another process may wait for this core through a whole turn of the scheduler
                if time.monotonic() - flushed > _FLUSH_S:
                    others.keep_to()
                    writer.flush(give_way)
                    flushed = time.monotonic()
                batches = channel.receive(_FLUSH_S)
        except EOFError:
            writer.finish()


@contextmanager
def _started(path: Path, meta: dict[str, Any]) -> Iterator[tuple[LogWriter, Path | None]]:
    """Also where an earlier file of that name has gone. If not even the start can be written, all is as it was."""
    with ExitStack() as undo:
        if kept := _keep_earlier(path):
            undo.callback(kept.replace, path)
        stream = path.open("xb")
        undo.callback(path.unlink)
        undo.callback(stream.close)
        writer = LogWriter(stream, meta)
        writer.flush()
        undo.pop_all()
    with stream:
        yield writer, kept


def _keep_earlier(path: Path) -> Path | None:
    """A recording cannot be made again, so run.mcap moves to run.1.mcap rather than being overwritten."""
    if not path.exists():
        return None
    names = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists()))


def main() -> None:
    defer_to_the_loop()
    channel = channel_to_parent()
    try:
        record(channel)
        channel.send(("finished", None))
    except OSError as error:
        channel.send(("failed", error.strerror))
    except EOFError:
        pass


if __name__ == "__main__":
    main()
