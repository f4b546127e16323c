"""The intact records of a log, up to its end or its first damage.

mcap's own reader believes every length in a file and takes a short read for a whole one. So the records are cut out
and checked here, and only their fields are left to it.
"""

import io
import json
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import zstandard
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Attachment, Channel, Chunk, DataEnd, Header, McapRecord, Message, Metadata, Schema
from mcap.stream_reader import breakup_chunk
from mcap.writer import MCAP0_MAGIC

from dmctrl.core.errors import InputError
from dmctrl.core.types import Progress
from dmctrl.log.writer import FORMAT, META_RECORD, RESULT_RECORD, checksum

NOT_A_LOG = "not a dmctrl log, or cut or damaged within its first record. Give a file from 'dmctrl run --log'."
_LARGEST_RECORD_BYTES = 2**26  # a chunk ends after 2**20
_PREFIX = struct.Struct("<BQ")  # opcode, length
_PARSED: dict[int, Any] = {
    Opcode.HEADER: Header,
    Opcode.SCHEMA: Schema,
    Opcode.CHANNEL: Channel,
    Opcode.ATTACHMENT: Attachment,
    Opcode.METADATA: Metadata,
    Opcode.CHUNK: Chunk,
    Opcode.DATA_END: DataEnd,
}


class _Damage(Exception):
    pass


class LogRecords:
    """Iterate once. The records are a Header, the Metadata that holds `meta`, and then the rest of the data.

    InputError if the file is no log, or is in a newer format. The attributes are filled in on the way.
    """

    def __init__(self, stream: BinaryIO, progress: Progress) -> None:
        self._stream, self._progress = stream, progress
        self.meta: dict[str, Any] = {}
        self.result: dict[str, Any] = {}
        self.has_all_data = False
        self.is_whole = False  # it also has the index and footer

    def __iter__(self) -> Iterator[McapRecord]:
        with suppress(_Damage, OSError):
            yield from self._checked()
        if not self.meta:
            raise InputError(NOT_A_LOG)

    def _checked(self) -> Iterator[McapRecord]:
        raw = self._raw()
        crc = zlib.crc32(MCAP0_MAGIC)
        for number, (opcode, data) in enumerate(raw):
            if (opcode == Opcode.HEADER) != (number == 0) or (number == 1 and opcode != Opcode.METADATA):
                raise _Damage
            for record in _parsed(opcode, data):
                if isinstance(record, DataEnd):
                    if record.data_section_crc not in (0, crc):  # such as a chunk that passed for an unknown record
                        raise _Damage
                    self.has_all_data = True
                    self.is_whole = _has_footer(raw) and self._stream.read(len(MCAP0_MAGIC)) == MCAP0_MAGIC
                    return
                if isinstance(record, Metadata) and record.name == META_RECORD and not self.meta:
                    _check_format(record.metadata.get("format", ""))
                    self.meta = _document(record)
                elif isinstance(record, Metadata) and record.name == RESULT_RECORD:
                    self.result = _document(record)
                if number > 0 and not self.meta:
                    raise _Damage
                yield record
            crc = zlib.crc32(data, crc)

    def _raw(self) -> Iterator[tuple[int, bytes]]:
        """Each record's opcode, and all its bytes."""
        stream, size = self._stream, os.fstat(self._stream.fileno()).st_size
        if stream.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC:
            return
        while len(prefix := stream.read(_PREFIX.size)) == _PREFIX.size:
            opcode, length = _PREFIX.unpack(prefix)
            # No record has the opcode 0, and a power cut can leave any number of zeros.
            if opcode == 0 or length > min(size - stream.tell(), _LARGEST_RECORD_BYTES):
                return
            yield opcode, prefix + stream.read(length)
            if opcode == Opcode.CHUNK:
                self._progress(stream.tell() / size)


def _parsed(opcode: int, data: bytes) -> list[McapRecord]:
    """Those in a chunk, or the record itself, or none for an index or a kind that is not known."""
    fields = ReadDataStream(io.BytesIO(data[_PREFIX.size :]))
    try:
        if opcode == Opcode.MESSAGE:
            return [Message.read(fields, len(data) - _PREFIX.size)]
        if opcode not in _PARSED:
            return []
        record = _PARSED[opcode].read(fields)
        if not isinstance(record, Chunk):
            return [record]
        claimed = zstandard.frame_content_size(record.data) if record.compression == "zstd" else 0
        if max(claimed, record.uncompressed_size) <= _LARGEST_RECORD_BYTES:
            return breakup_chunk(record, validate_crc=True)
    except MemoryError:
        raise
    except Exception:  # the parser and its decompressors share no base class for damage
        pass
    raise _Damage


def _has_footer(summary: Iterator[tuple[int, bytes]]) -> bool:
    crc = 0
    for opcode, data in summary:
        if opcode == Opcode.FOOTER:  # it ends with the CRC of all that follows the data
            return int.from_bytes(data[-4:], "little") in (0, zlib.crc32(data[:-4], crc))
        crc = zlib.crc32(data, crc)
    return False


def _check_format(version: str) -> None:
    if not (version.isascii() and version.isdecimal() and len(version) < 10 and int(version) > 0):
        raise _Damage
    if int(version) > FORMAT:
        raise InputError(f"it has format {version}, and this dmctrl reads up to {FORMAT}. Upgrade dmctrl.")


def _document(record: Metadata) -> dict[str, Any]:
    text = record.metadata.get("json", "")
    try:
        if record.metadata.get("crc32") == checksum(text) and isinstance(document := json.loads(text), dict):
            return document
    except (ValueError, RecursionError):
        pass
    raise _Damage
