"""A log that a crash cut short, written anew with the index and footer that other tools need."""

import json
import os
from pathlib import Path
from typing import Any, BinaryIO

from mcap.records import Channel, Footer, Header, Message, Metadata, Schema
from mcap.writer import Writer

from dmctrl.errors import InputError
from dmctrl.files import check_output, open_input, write_whole
from dmctrl.runtime.log_reader import NOT_A_LOG, check_format, records
from dmctrl.runtime.log_writer import CUT_SHORT, META_RECORD, RESULT_RECORD
from dmctrl.types import Progress, StrPath, no_progress


def recover_log(log: StrPath, output: StrPath | None = None, *, progress: Progress = no_progress) -> dict[str, Any]:
    """Copy all that can be read of `log` into a whole file, by default NAME.recovered.mcap. It replaces no file.

    Returns `output`, `messages`, `samples`, and `was_whole`.
    """
    with open_input(log, "log") as stream:
        output = Path(log).with_suffix(".recovered.mcap") if output is None else output
        check_output(output, log)
        if Path(output).exists():
            raise InputError(f"{output} already exists. Remove it, or name another file with -o.")
        with write_whole(output) as target:
            try:
                return {"output": str(output), **_copy(stream, target, progress)}
            except InputError as error:
                raise InputError(f"{log}: {error}") from None


def _copy(stream: BinaryIO, target: BinaryIO, progress: Progress) -> dict[str, Any]:
    writer, size = Writer(target), max(os.fstat(stream.fileno()).st_size, 1)
    schemas, channels, documents = dict[int, int](), dict[int, tuple[int, str]](), set[str]()
    messages = samples = 0
    was_whole = False
    for record in records(stream):
        if isinstance(record, Header):
            writer.start(record.profile)
        elif isinstance(record, Metadata):
            check_format(record)
            documents.add(record.name)
            writer.add_metadata(record.name, record.metadata)
        elif META_RECORD not in documents:
            break
        elif isinstance(record, Schema) and record.id not in schemas:  # the summary repeats these two
            schemas[record.id] = writer.register_schema(record.name, record.encoding, record.data)
        elif isinstance(record, Channel) and record.id not in channels and record.schema_id in schemas:
            number = writer.register_channel(
                record.topic, record.message_encoding, schemas[record.schema_id], record.metadata
            )
            channels[record.id] = number, record.topic
        elif isinstance(record, Message) and record.channel_id in channels:
            number, topic = channels[record.channel_id]
            writer.add_message(number, record.log_time, record.data, record.publish_time, record.sequence)
            messages, samples = messages + 1, samples + (topic == "/sensors")
            if messages % 4096 == 0:
                progress(stream.tell() / size)
        was_whole = isinstance(record, Footer)
    if META_RECORD not in documents:
        raise InputError(NOT_A_LOG)
    if RESULT_RECORD not in documents:
        writer.add_metadata(RESULT_RECORD, {"json": json.dumps({"stop_reason": CUT_SHORT})})
    writer.finish()  # type: ignore[no-untyped-call]
    return {"messages": messages, "samples": samples, "was_whole": was_whole}
