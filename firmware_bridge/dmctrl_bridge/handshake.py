"""Finding a device, checking that it fits the rig, and configuring it."""

from dmctrl.channels.converter import bridge_channels, encoder_channels
from dmctrl.core.errors import InputError
from dmctrl_bridge.port import Port
from dmctrl_bridge.protocol import (
    NO_CRYSTAL_MARK,
    TYPE_CODES,
    VERSION,
    Abilities,
    Configure,
    Disarm,
    Engage,
    Hello,
    Info,
    Query,
    Reply,
    Result,
    State,
)
from dmctrl_bridge.settings import LinkSettings

BOOT_S = 5.0  # opening the port resets an Arduino, for up to 3 s


def shake_hands(port: Port, settings: LinkSettings, session: int) -> Info:
    """Leaves the device READY, with its outputs at zero."""
    info = _find_device(port, settings.baud, session % 2**16)
    if problem := _mismatch(info, settings) or _lack(port, settings, session):
        raise InputError(f"the device on {port.name} {problem}")
    if info.state == State.ARMED:  # its last host died within the watchdog time
        request(port, Disarm(session))
    result = request(port, settings.configure(session))
    if result != Result.OK:
        causes: dict[int | None, str] = {
            None: "stopped answering. Check the cable.",
            Result.BAD_PERIOD: f"cannot keep {settings.period_s:g} s. Make control.period a multiple of 50 us.",
            Result.OVERLOAD: f"cannot read {len(settings.sensors)} sensors every {settings.period_s:g} s. "
            "Lengthen control.period, or use fewer sensors.",
            Result.BAD_LIMITS: "cannot output a force as small as an actuator's limit. Give the rig its 'bits'.",
        }
        cause = causes.get(result, f"refused the rig's channels (code {result}). Check its firmware.")
        raise InputError(f"the device on {port.name} {cause}")
    return info


def cautions_about(info: Info, port_name: str) -> list[str]:
    if NO_CRYSTAL_MARK not in bytes(info.name):
        return []
    return [
        f"the device on {port_name} found no crystal, and runs on its internal oscillator. That can be 1 % off, and "
        "more when it is hot or cold, which detunes the model and can garble the line. Use a board with a crystal of "
        "8, 12, 16, 24 or 25 MHz."
    ]


def request(port: Port, message: Configure | Disarm | Engage) -> int | None:
    """The device's Result, or None if it never replies."""
    reply = port.ask(message, Reply, lambda reply: reply[:2] == (TYPE_CODES[type(message)], message.session))
    return reply.result if reply else None


def greet(port: Port, nonce: int) -> Info | None:
    return port.ask(Hello(VERSION, nonce), Info, lambda info: info.nonce == nonce, attempts=1)


def ask_abilities(port: Port, session: int) -> Abilities:
    """A device that does not know the question has none."""
    return port.ask(Query(session), Abilities, lambda answer: answer.session == session) or Abilities(session, 0, 0)


def _lack(port: Port, settings: LinkSettings, session: int) -> str | None:
    """Only a rig that needs more than Info lists asks for it."""
    encoders, bridges = encoder_channels(settings.sensors), bridge_channels(settings.actuators)
    if not (encoders or bridges):
        return None
    abilities = ask_abilities(port, session)
    for kind, needed, count, fix in (
        ("encoder inputs", encoders, abilities.encoders, "use sensors that have a 'range'"),
        ("outputs for an H-bridge", bridges, abilities.bridges, "remove the actuators' 'drive'"),
    ):
        if needed > count > 0:
            return f"has {count} {kind}, and the rig uses number {needed - 1} (from 0). Check the rig's channels."
        if needed > count:
            return f"has no {kind}, and the rig needs {needed}. Give it firmware that has them, or {fix}."
    return None


def _find_device(port: Port, baud: int, nonce: int) -> Info:
    give_up = port.now() + BOOT_S
    while port.now() < give_up:
        if info := greet(port, nonce):
            return info
    heard = "sent only bytes that are not dmctrl's" if port.bytes_read else "was silent"
    raise InputError(
        f"no device answered on {port.name}: the line {heard} for {BOOT_S:g} s. Check that the board has "
        f"dmctrl's firmware, and that it runs at {baud} baud (link.baud). If it does, switch it off and on."
    )


def _mismatch(info: Info, settings: LinkSettings) -> str | None:
    if info.version != VERSION:
        return f"speaks protocol {info.version}, and this dmctrl speaks {VERSION}. Upgrade the older of the two."
    channels = ("actuator", settings.actuators, info.actuators), ("sensor", settings.sensors, info.sensors)
    for kind, converters, count in channels:
        plain = (converter.channel for converter in converters if not (converter.is_encoder or converter.is_bridge))
        if (highest := max(plain, default=-1)) >= count:
            return f"has {count} {kind} channels, and the rig uses channel {highest} (from 0). Check the rig's {kind}s."
    if not info.min_period_ns <= settings.period_ns <= info.max_period_ns:
        return (
            f"runs at periods from {info.min_period_ns / 1e9:g} to {info.max_period_ns / 1e9:g} s, and the rig "
            f"asks for {settings.period_s:g} s. Change control.period."
        )
    limits = zip(settings.actuators, settings.limit_codes, strict=True)
    if any(code > info.output_limit and not converter.is_bridge for converter, code in limits):
        return f"allows {info.output_limit / 327.67:.0f} % of full scale at most. Lower the actuators' limits."
    if info.window < settings.delay + 2:
        return f"holds forces for {info.window} periods, too few for a delay of {settings.delay}. Lower control.delay."
    return None
