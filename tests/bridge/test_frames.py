import random
import struct

import pytest

from dmctrl_bridge.frames import FrameParser, encode, field_codes, frame_size
from dmctrl_bridge.protocol import TYPE_CODES, Engage, Forces, Hello, Load, Loaded, Permit, Reading, ahead

ON_BOARD = Load, Engage, Permit, Loaded


def random_message(generator, kinds=tuple(TYPE_CODES)):
    def number(code):
        bits = 8 * struct.calcsize(code)
        return generator.choice([0, generator.getrandbits(bits), 2**bits - 1]) - (2 ** (bits - 1) if code == "h" else 0)

    kind = generator.choice(kinds)
    codes = field_codes(kind).values()
    return kind(
        *(tuple(number(c[1]) for _ in range(generator.randrange(45))) if c[0] == "*" else number(c) for c in codes)
    )


def crc_by_bits(data):
    crc = 0xFFFF
    for byte in data:
        crc ^= byte << 8
        for _ in range(8):
            crc = (crc << 1 ^ (0x1021 if crc & 0x8000 else 0)) & 0xFFFF
    return crc


def test_a_frame_worked_out_by_hand():
    assert crc_by_bits(b"123456789") == 0x29B1  # the catalogue's check value for CRC-16/IBM-3740
    body = bytes([0x05, 0x02, 0x01, 0x07, 0, 0, 0, 0x01, 0xFE, 0xFF])
    stuffed = bytes([5, 0x05, 0x02, 0x01, 0x07, 1, 1, 6, 0x01, 0xFE, 0xFF]) + crc_by_bits(body).to_bytes(2, "little")
    assert encode(Forces(sequence=0x0102, first=7, moves=1, codes=(-2,))) == b"\0" + stuffed + b"\0"


def test_messages_survive_any_cutting_and_any_junk_between():
    generator = random.Random(0)
    messages = [random_message(generator) for _ in range(2000)]
    stream = b"".join(generator.randbytes(generator.choice([0, 0, 5, 300])) + encode(message) for message in messages)
    parser, received, at = FrameParser(), [], 0
    while at < len(stream):
        received += parser.feed(stream[at : (at := at + generator.randint(1, 200))])
    assert [(type(message), message) for message in received] == [(type(message), message) for message in messages]
    assert parser.bad_frames > 900


@pytest.mark.parametrize("kinds", [ON_BOARD, [kind for kind in TYPE_CODES if kind not in ON_BOARD]])
def test_every_flipped_bit_is_caught_and_the_next_frame_is_read(kinds):
    """In other frames, one in 65536 of those in COBS's own bytes would pass: they spoil many bytes of the body."""
    generator = random.Random(1)
    for _ in range(30):
        frame = encode(random_message(generator, kinds))
        for bit in range(8, 8 * len(frame) - 8):
            damaged = bytearray(frame)
            damaged[bit // 8] ^= 1 << bit % 8
            parser = FrameParser()
            assert parser.feed(bytes(damaged) + encode(Hello(1, 2))) == [Hello(1, 2)]
            assert parser.bad_frames >= 1


def test_frame_sizes_are_those_on_the_wire():
    assert frame_size(Forces, 22) == len(encode(Forces(0, 0, 11, (0,) * 22)))
    assert frame_size(Reading, 4) == len(encode(Reading(1, 1, 1, 1, 1, 1, 1, (-1,) * 4)))
    with pytest.raises(ValueError, match="does not fit"):
        encode(Forces(0, 0, 60, (0,) * 60))


def test_counters_compare_across_their_wrap():
    assert (ahead(1, 65535, 16), ahead(65535, 1, 16), ahead(3, 2**32 + 1, 32)) == (2, -2, 2)
