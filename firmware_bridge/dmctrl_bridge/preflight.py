"""What is measured on a configured device before it is armed."""

import numpy as np

from dmctrl.errors import InputError
from dmctrl.types import Array
from dmctrl_bridge.frames import frame_size
from dmctrl_bridge.port import Port
from dmctrl_bridge.protocol import Echo, Probe, Reading, State, ahead
from dmctrl_bridge.samples import SampleDecoder
from dmctrl_bridge.settings import LinkSettings

_PROBING_S, _FEWEST_PROBES = 0.1, 4
_ZEROING_S, _FEWEST_READINGS = 0.5, 8
_STILL = 0.02  # the rms, as a fraction of its range, under which a sensor counts as still


def _deadline(port: Port, settings: LinkSettings, periods: int) -> float:
    return port.now() + 4 * periods * settings.period_s + 3


def measure_delay(port: Port, settings: LinkSettings) -> int:
    """The least delay (periods) that three commands in four meet. It leaves out the controller's compute time.

    Each sample is answered by a Probe as long as a command, and the device says in which period that came.
    """
    wanted = max(round(_PROBING_S / settings.period_s), _FEWEST_PROBES)
    padding = (0xFF,) * (settings.budget.command_bytes - frame_size(Probe, 0))
    deadline, delays = _deadline(port, settings, wanted), list[int]()
    port.inbox.clear()
    while len(delays) < wanted and port.now() < deadline:
        port.poll()
        delays += [ahead(each.now, each.sample, 32) for each in port.inbox if isinstance(each, Echo)]
        if samples := [each.sample for each in port.inbox if isinstance(each, Reading) and each.state == State.READY]:
            port.send(Probe(max(samples), padding))
        port.inbox.clear()
    if not delays:
        raise InputError(
            f"the device on {port.name} was configured, and then fell silent. Check the cable and link.baud."
        )
    return sorted(delays)[(3 * len(delays) - 1) // 4]


def measure_zeros(port: Port, settings: LinkSettings, decoder: SampleDecoder) -> Array:
    """Each sensor's mean reading (m)."""
    wanted = max(round(_ZEROING_S / settings.period_s), _FEWEST_READINGS)
    deadline, readings = _deadline(port, settings, wanted), list[Reading]()
    while len(readings) < wanted:
        if port.now() > deadline:
            raise InputError(f"too few samples came from {port.name} to zero the sensors. Check the cable.")
        port.poll()
        readings += decoder.take_readings(port)
    codes = np.array([each.codes[: len(settings.sensors)] for each in readings])
    clipped = np.any([decoder.at_range(each) for each in readings], axis=0)
    for sensor, at_range, spread in zip(settings.sensors, clipped, codes.std(axis=0), strict=True):
        if at_range or spread > _STILL * sensor.top:
            cause = (
                "is at the end of its range. Check its wiring" if at_range else "is moving. Let the rig come to rest"
            )
            raise InputError(f"cannot zero the sensors: the one on channel {sensor.channel} {cause}, then run again.")
    return decoder.sensors.values(codes.mean(axis=0))
