"""A sample and a tick as bytes, which cost the loop far less to gather and to send than arrays or lists do."""

import struct

SAMPLE = struct.Struct("2d")  # its index and the underruns. Its readings, forces and driven loads follow as doubles
# Index, arrival, compute, solved, and the command's first period and moves. Its forces follow.
TICK = struct.Struct("6d")
