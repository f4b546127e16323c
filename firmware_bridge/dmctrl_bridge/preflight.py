"""What is measured on a configured device before it is armed."""

import time
from statistics import median_low

import numpy as np

from dmctrl.core.errors import InputError
from dmctrl.core.types import Array
from dmctrl.runtime.link import BRIEF_MOVES, LinkTiming
from dmctrl_bridge.frames import frame_size
from dmctrl_bridge.port import Port
from dmctrl_bridge.protocol import Echo, Forces, Probe, Reading, State, ahead
from dmctrl_bridge.samples import SampleDecoder
from dmctrl_bridge.settings import LinkSettings

_PROBING_S, _FEWEST_PROBES = 0.1, 4
_ZEROING_S, _FEWEST_READINGS = 0.5, 8
_STILL = 0.02  # the rms, as a fraction of its range, under which a sensor counts as still
_STILL_COUNTS = 4  # the same, for an encoder


def _deadline(port: Port, settings: LinkSettings, periods: int) -> float:
    return port.now() + 4 * periods * settings.period_s + 3


def measure_timing(port: Port, settings: LinkSettings, compute_s: float) -> LinkTiming:
    """Samples are answered as the loop would, after `compute_s` and by Probes as long as its commands.

    The device says in which period each came.
    """
    wanted = max(round(_PROBING_S / max(settings.period_s, compute_s)), _FEWEST_PROBES)
    brief_bytes = frame_size(Forces, BRIEF_MOVES * len(settings.actuators))
    whole, brief = ((0xFF,) * (size - frame_size(Probe, 0)) for size in (settings.budget.command_bytes, brief_bytes))
    deadline = _deadline(port, settings, wanted) + 4 * wanted * compute_s
    delays, bursts, probed = list[int](), list[int](), list[int]()
    port.inbox.clear()
    while len(delays) < wanted and port.now() < deadline:
        port.poll()
        samples = set()
        for message in port.inbox:
            if isinstance(message, Echo) and message.sample in probed:
                delays.append(ahead(message.now, message.sample, 32))
            elif isinstance(message, Reading) and message.state == State.READY:
                samples.add(message.sample)
        port.inbox.clear()
        if not (fresh := sorted(sample for sample in samples if not probed or sample > probed[-1])):
            continue
        bursts.append(len(fresh))
        # What came first may have waited for this process, and not for the line.
        for sample in fresh if probed and compute_s <= settings.period_s else fresh[-1:]:
            if compute_s:
                time.sleep(compute_s)
            port.send(Probe(sample, whole if sample == fresh[-1] else brief))
            probed.append(sample)
    if not delays:
        raise InputError(
            f"the device on {port.name} was configured, and then fell silent. Check the cable and link.baud."
        )
    lower, upper = (sorted(delays)[(quarters * len(delays) - 1) // 4] for quarters in (1, 3))
    has_bursts = compute_s <= settings.period_s and (upper - lower > 1 or median_low(bursts) > 1)
    # Bursts spread the delays evenly, and the longest counts. One far outside the quartiles is this computer's stall.
    fence = 2 * upper - lower + 1 if has_bursts else upper
    stride = median_low(np.diff(probed).tolist() or [1])
    return LinkTiming(max(delay for delay in delays if delay <= fence), min(delays), stride, has_bursts)


def _readings(port: Port, settings: LinkSettings, decoder: SampleDecoder, wanted: int) -> list[Reading]:
    deadline, readings = _deadline(port, settings, wanted), list[Reading]()
    while len(readings) < wanted:
        if port.now() > deadline:
            raise InputError(f"too few samples came from {port.name} to read the sensors. Check the cable.")
        port.poll()
        readings += decoder.take_readings(port)
    return readings


def read_sensors(port: Port, settings: LinkSettings, decoder: SampleDecoder) -> Array:
    """As they are now."""
    newest = _readings(port, settings, decoder, 2)[-1]
    return decoder.sensors.values(decoder.sensor_codes(newest))


def measure_zeros(port: Port, settings: LinkSettings, decoder: SampleDecoder) -> Array:
    """Each sensor's mean reading (m)."""
    readings = _readings(port, settings, decoder, max(round(_ZEROING_S / settings.period_s), _FEWEST_READINGS))
    codes = np.array([decoder.sensor_codes(reading) for reading in readings])
    clipped = np.any([decoder.at_range(reading) for reading in readings], axis=0)
    for sensor, at_range, spread in zip(settings.sensors, clipped, codes.std(axis=0), strict=True):
        if at_range or spread > (_STILL_COUNTS if sensor.is_encoder else _STILL * sensor.top):
            cause = (
                "is at the end of its range. Check its wiring" if at_range else "is moving. Let the rig come to rest"
            )
            which = "the encoder" if sensor.is_encoder else "the one"
            raise InputError(f"cannot zero the sensors: {which} on channel {sensor.channel} {cause}, then run again.")
    return decoder.sensors.values(codes.mean(axis=0))
