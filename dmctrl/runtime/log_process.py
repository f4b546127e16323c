"""The recorder's process. It finishes the log even if the loop's process is killed."""

import itertools
import time
from pathlib import Path

from dmctrl.runtime.log_writer import LogWriter
from dmctrl.runtime.worker import Channel, channel_to_parent, defer_to_the_loop, give_way

_FLUSH_S = 0.05  # what a crash of this process can lose


def record(channel: Channel) -> None:
    (path, meta), *_ = channel.receive(None)
    kept = _keep_earlier(path)
    with path.open("xb") as stream:
        writer = LogWriter(stream, meta)
        writer.flush()
        channel.send(("opened", kept))
        flushed = time.monotonic()
        try:
            while True:
                for method, *arguments in itertools.chain.from_iterable(channel.receive(_FLUSH_S)):
                    getattr(writer, method)(*arguments)
                    give_way()  # or the loop may wait for this core through a whole turn of the scheduler
                if time.monotonic() - flushed > _FLUSH_S:
                    writer.flush()
                    flushed = time.monotonic()
        except EOFError:
            writer.finish()


def _keep_earlier(path: Path) -> str | None:
    """A recording cannot be made again, so run.mcap moves to run.1.mcap rather than being overwritten."""
    if not path.exists():
        return None
    names = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in itertools.count(1))
    return path.rename(next(name for name in names if not name.exists())).name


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
