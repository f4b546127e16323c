"""Between the handshake and arming: fitting a job to the device and the link that are really there."""

from dmctrl.core.errors import InputError, NoSolutionError
from dmctrl.runtime.job import Job
from dmctrl.runtime.link import Link, LinkTiming
from dmctrl.runtime.timing import ComputeTime

_LONGEST_DELAY = 60  # that control.delay takes
_STILL_COUNTS = 4
_ADAPTER = "'dmctrl ports' shows whether a USB adapter adds latency."


def check_damping(job: Job, link: Link) -> None:
    """Feedback designed for no damping has no margin on the modes that its model lacks."""
    plant = job.plant
    is_undamped = job.compensator is not None and not (plant.model.has_large_motion or plant.model.is_damped)
    if is_undamped and not (link.is_simulator or job.allow_unstable):
        raise NoSolutionError(
            f"{plant.source.place(('model', 'damping'))}: the model has no damping, so this feedback is stable only on "
            f"a rig that is exactly its model, and the device on {link.port_name} is a real one. Give "
            "model.damping, or fit it to a recording with 'dmctrl identify'. --allow-unstable runs it all the same."
        )


def encoder_cautions(job: Job, link: Link) -> list[str]:
    """An encoder's zero is wherever the rig stood as the device was configured. Before a trigger it may be moved."""
    plant, sensors = job.plant, job.plant.calibrated_sensors if job.plant.sensors else []
    if link.is_simulator or job.is_triggered or not any(sensor.is_encoder for sensor in sensors):
        return []
    starts, cautions = plant.readings(job.course.start if job.course else plant.initial_state), []
    for sensor, reading, start in zip(sensors, link.read_sensors().tolist(), starts.tolist(), strict=True):
        if not sensor.is_encoder:
            continue
        if (counts := round(abs(reading - sensor.middle) / sensor.quantum)) > _STILL_COUNTS:
            cautions.append(
                f"encoder '{sensor.name}' has moved {counts} counts since it began to count. If the rig was not "
                "at rest then, every reading is off: let it come to rest before a run."
            )
        elif plant.model.has_large_motion and abs(start - sensor.middle) > _STILL_COUNTS * sensor.quantum:
            cautions.append(
                f"encoder '{sensor.name}' takes the rig's present place for {sensor.middle + 0:.4g} {sensor.unit}, "
                f"and the run is meant to start at {start:.4g}. If the rig stands at that start, give the sensor "
                f"offset: {-start * plant.sensors[sensor.name].gain + 0:.6g}."
            )
    return cautions


def covering(job: Job, link: Link, timing: LinkTiming, compute: ComputeTime) -> Job:
    """The job itself if its delay covers the link and the compute time, or else one designed for a delay that does."""
    plant, needed = job.plant, timing.delay + timing.has_bursts  # the bursts drift against the samples
    delay, source = plant.delay, plant.source
    cause = _cause(link.port_name, timing, compute)
    if timing.delay > job.watchdog:
        raise source.error(
            "link.watchdog",
            f"{cause}, and the watchdog waits only {job.watchdog}. Raise it to {2 * needed * plant.period:.3g} s "
            f"or more. {_ADAPTER}",
        )
    if compute.seconds > plant.period and timing.stride > (rows := min(compute.rows, link.moves_per_command)):
        raise source.error(
            "control.period",
            f"the controller takes {1e3 * compute.seconds:.2g} ms a tick, so it would answer one sample in "
            f"{timing.stride}, and an answer covers only {rows} period{'s' * (rows > 1)}. Lengthen the period to "
            f"{1.5 * compute.seconds:.2g} s, or make the controller quicker.",
        )
    # Stored forces go a whole window ahead, whatever the delay.
    longest = min(link.window - 2, _LONGEST_DELAY) if job.controller.feedback else link.window - 2
    if timing.delay <= (delay if job.controller.feedback else longest):
        return job
    if needed > longest:
        raise source.error(
            "control.period",
            f"{cause}, and forces can be sent only {longest} ahead. Lengthen the period. {_ADAPTER}",
        )
    if job.redesign is None:
        raise source.error(
            "control.delay",
            f"{cause}, and control.delay is {delay}. Set control.delay to {needed} or more and make the controller "
            f"for that delay, or lengthen control.period. {_ADAPTER}",
        )
    try:
        longer = job.redesign(needed)
    except (InputError, NoSolutionError) as error:
        raise type(error)(
            f"{source.place(('control', 'delay'))}: {cause}, and with a delay of {needed} there is no safe design. "
            f"Shorten the link's latency: {_ADAPTER} The design says: {error}"
        ) from None
    caution = (
        f"{cause}, so the controller is designed for a delay of {needed}, not {delay}. Set control.delay to {needed} "
        "for 'dmctrl check' and the simulator to show this loop."
    )
    return longer._replace(cautions=[caution, *longer.cautions])


def _cause(port: str, timing: LinkTiming, compute: ComputeTime) -> str:
    parts = ["the wait for a burst of samples"] * timing.has_bursts
    parts += [f"{1e3 * compute.seconds:.2g} ms to compute"] * (compute.seconds > 0)
    return f"the round trip to {port} takes {timing.delay} periods" + f" with {' and '.join(parts)}" * bool(parts)
