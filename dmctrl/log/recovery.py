"""A log that a crash cut short, written anew with the index and footer that other tools need."""

from pathlib import Path
from typing import BinaryIO, TypedDict

from mcap.records import Attachment, Channel, Header, Message, Metadata, Schema
from mcap.writer import Writer

from dmctrl.core import files
from dmctrl.core.errors import InputError
from dmctrl.core.files import check_output, naming, open_input, write_whole
from dmctrl.core.types import Progress, StrPath, no_progress
from dmctrl.log.records import LogRecords
from dmctrl.log.writer import CUT_SHORT, RESULT_RECORD, document

_NO_SCHEMA = 0


class RecoveryResult(TypedDict):
    output: str
    messages: int
    samples: int
    was_whole: bool


def recover_log(log: StrPath, output: StrPath | None = None, *, progress: Progress = no_progress) -> RecoveryResult:
    """Copy a log, up to its cut or first damage, into a whole MCAP file that other tools can open.

    If any data are missing, the copy's stop reason is "cut short", so that `load_log` still warns of it.
    `output` must not exist yet, and is by default NAME.recovered.mcap beside the log, which is not changed.
    The result counts the `messages` and `samples` that were copied.
    """
    with open_input(log, "log") as stream:
        output = Path(log).with_suffix(".recovered.mcap") if output is None else output
        check_output(output, log)
        if Path(output).exists():
            raise InputError(f"{output} already exists. Remove it, or name another file with -o.")
        with write_whole(output, files.Writer("recover")) as target, naming(log):
            return _copy(LogRecords(stream, progress), target, str(output))


def _copy(records: LogRecords, target: BinaryIO, output: str) -> RecoveryResult:
    writer = Writer(target, enable_data_crcs=True)
    schemas, channels = {_NO_SCHEMA: _NO_SCHEMA}, dict[int, tuple[int, str]]()
    messages = samples = 0
    for record in records:
        if isinstance(record, Message) and record.channel_id in channels:
            number, topic = channels[record.channel_id]
            writer.add_message(number, record.log_time, record.data, record.publish_time, record.sequence)
            messages, samples = messages + 1, samples + (topic == "/sensors")
        elif isinstance(record, Header):
            writer.start(record.profile)
        elif isinstance(record, Metadata) and record.name != RESULT_RECORD:
            writer.add_metadata(record.name, record.metadata)
        elif isinstance(record, Attachment):
            writer.add_attachment(record.create_time, record.log_time, record.name, record.media_type, record.data)
        elif isinstance(record, Schema) and record.id not in schemas:  # any chunk may repeat these two
            schemas[record.id] = writer.register_schema(record.name, record.encoding, record.data)
        elif isinstance(record, Channel) and record.id not in channels and record.schema_id in schemas:
            schema = schemas[record.schema_id]
            number = writer.register_channel(record.topic, record.message_encoding, schema, record.metadata)
            channels[record.id] = number, record.topic
    ending = {} if records.has_all_data and records.result else {"stop_reason": CUT_SHORT}
    writer.flush()  # type: ignore[no-untyped-call]
    writer.add_metadata(RESULT_RECORD, document(records.result | ending))
    writer.finish()  # type: ignore[no-untyped-call]
    return {"output": output, "messages": messages, "samples": samples, "was_whole": records.is_whole}
