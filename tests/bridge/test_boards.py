"""Each board's firmware, in its emulator."""

import re
import shutil
import subprocess
import threading
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest

import dmctrl
from devices import INPUTS, SESSION, AvrBench, arduino_example, configure
from dmctrl.jobs.choosing import choose
from dmctrl.jobs.wiring import Run
from dmctrl.rigfile.link import link_settings
from dmctrl_bridge.backend import SerialLink
from dmctrl_bridge.frames import FrameParser, encode
from dmctrl_bridge.images import flash_bytes
from dmctrl_bridge.protocol import ARM_KEY, Arm, Forces, Hello, Probe, Reading, State
from dmctrl_bridge.targets import TARGETS, find_target
from dmctrl_bridge.toolchain import compile_image
from dmctrl_sim import avr_chip
from dmctrl_sim.lines import TerminalLine
from helpers import FOUR_SENSORS, applied, cli, cli_json
from manual import block, commands
from toolchains import needs_arduino, needs_arm, needs_avr, needs_avrdude, needs_qemu


def on_avr(example, overrides=None, **options):
    return dmctrl.run(dmctrl.load_rig(example, overrides), port="sim:avr", **options)


def on_avr_in_process(example, overrides, duration):
    """MPC, with no pseudo-terminal between the loop and the chip. Returns the result and the simulated board."""
    rig = dmctrl.load_rig(example, overrides)
    job = choose(rig, "mpc", None, duration, lockstep=True)
    run = Run(rig, job, "sim:avr", True, in_process=True)
    return run.complete(), run.session._link.port.board


@needs_avr
@pytest.mark.parametrize("lockstep", [True, False])
def test_replay_through_the_chip(sim2_plan, lockstep):
    result = on_avr("paper_sim2", {"link.watchdog": 2}, plan=sim2_plan, lockstep=lockstep, log="run.mcap")
    assert result.settled < 5e-3
    np.testing.assert_allclose(applied(dmctrl.load_log("run.mcap")), sim2_plan.force[1:-1], atol=20 / 1022 + 1e-3)


@needs_avr
def test_mpc_through_the_chip_repeats_bit_for_bit():
    first = on_avr("paper_sim2", controller="mpc", duration=20, lockstep=True)
    second, _ = on_avr_in_process("paper_sim2", {}, 20)
    assert first.energy_ratio == second.energy_ratio < 0.01


@needs_avr
def test_halving_the_limit_halves_the_pwm_swing():
    """The simulator takes its forces from the compare registers, whose full swing is 512 counts."""
    swings = []
    for limit in (0.8, 0.4):
        _, board = on_avr_in_process("paper_sim2", {"control.cost": {"c": 1}, "actuators.left.limit": limit}, 2)
        swings.append(board.peak_force[0] / 20 * 32767 / 64)
    assert swings == pytest.approx([20, 10])  # 512 * limit / full_scale, rounded down


@needs_avr
def test_2_actuators_and_4_sensors_at_1_khz_lose_no_frame():
    """benchmarks/firmware.py goes on for a minute."""
    result, _ = on_avr_in_process("lab_string", FOUR_SENSORS, 10)
    losses = result.missed, result.bad_frames, result.late_commands, result.underruns
    assert (result.ticks, losses) == (10_000, (0, 0, 0, 0))
    assert result.energy_ratio < 0.01


@needs_avr
@pytest.mark.parametrize("period_us", [500, 750, 1000, 1100, 1050, 10_000])
def test_the_chips_clock_keeps_the_period(period_us):
    with closing(AvrBench()) as bench:
        bench.send(configure()._replace(period_ns=1000 * period_us))
        cycles = [(bench.tick(INPUTS), bench.device.usage()[0])[1] for _ in range(105)]
    assert (cycles[-1] - cycles[4]) / 100 == pytest.approx(16 * period_us, abs=2)


@needs_avr
def test_a_board_of_ones_own_in_which_sleep_starts_a_conversion_reads_each_sensor_from_its_own_pin():
    """On the chip, though not in simavr, going to sleep starts a conversion, which holds its channel until it ends."""
    source = TARGETS["uno"].source.read_text()
    for line, on_the_chip in (
        ("__asm__ volatile(", "ADCSRA |= _BV(ADSC); __asm__ volatile("),
        ("ADMUX =", "if (bit_is_clear(ADCSRA, ADSC)) ADMUX ="),
    ):
        assert source.count(line) == 1
        source = source.replace(line, on_the_chip)
    Path("mine.c").write_text(source)
    with closing(avr_chip.AvrChip(flash_bytes(dmctrl.build_firmware("mine.c").read_bytes()), 1e-3)) as chip:
        chip.receive(encode(configure()._replace(period_ns=10**6, sensors=2, channels=(1, 64, 1, 0, 1))))
        sent = b""
        for length in range(100):  # so that some frames end just before a tick
            chip.receive(encode(Probe(0, (1,) * length)))
            sent += chip.sample(INPUTS)
    readings = [message.codes[:2] for message in FrameParser().feed(sent) if isinstance(message, Reading)]
    assert readings == [INPUTS[:2]] * 100


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (None, "no comment that starts"),
        ("flags = -O2", "malformed"),
        ("flag = '-O2'", "Did you mean 'flags'"),
        ("uart_hz = 2e6", "Give a whole number"),
        ("divisors = {57600 = 'many'}", "Give a table of whole numbers"),
        ("flags = '-O2'", "lacks tool_prefix and uart_hz"),
        ("flags = ''\ntool_prefix = ''\nuart_hz = 500_000", "Use one of: 500000, 250000, 38400"),
    ],
)
def test_a_mistake_in_a_boards_build_comment_is_named(settings, message):
    Path("mine.c").write_text("" if settings is None else f"/* build\n{settings}\n*/")
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.build_firmware("mine.c")


@needs_avr
def test_the_hardware_watchdog_switches_the_amplifiers_off_when_the_program_hangs():
    with closing(AvrBench()) as bench:
        for message in (configure(), Forces(1, 0, 2, (512, 512)), Arm(SESSION, ARM_KEY, 2)):
            bench.send(message)
        bench.tick(INPUTS)
        bench.device.hang()
        bench.device.run(avr_chip.CLOCK_HZ // 200)
        assert bench.outputs == [0, 512]
        bench.device.run(avr_chip.CLOCK_HZ // 70)
        assert (bench.amplifiers, bench.send(Hello(1, 1)).state) == (False, State.UNCONFIGURED)


@needs_avr
@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"actuators.left.channel": 2}, "has 2 actuator channels"),
        ({"model.step": 0.00101}, "multiple of 50 us"),
        ({"model.step": 0.0005}, "cannot read 3 sensors every 0.0005 s. Lengthen control.period"),
        ({"link.baud": 230400}, "cannot run at 230400 baud"),
        ({"actuators.left.limit": 0.01}, "as small as an actuator's limit"),
    ],
)
def test_what_the_chip_cannot_do_is_refused(overrides, message):
    with pytest.raises(dmctrl.InputError, match=message):
        on_avr("paper_sim2", overrides, controller="mpc", duration=1, lockstep=True)


@needs_avr
def test_feedback_is_designed_for_the_period_that_the_chips_line_takes():
    result = on_avr("paper_sim2", {"control.delay": 0}, controller="mpc", duration=1, lockstep=True)
    assert (result.delay, result.late_commands) == (1, 0)


@needs_avr
def test_another_baud_rate(sim2_plan):
    assert on_avr("paper_sim2", {"link.baud": 115200}, plan=sim2_plan, lockstep=True).settled < 5e-3


@pytest.mark.parametrize(
    ("arguments", "packages"),
    [
        ("run paper_sim2 --controller none --port sim:avr --duration 1", avr_chip.PACKAGES),
        ("sim paper_sim2 --board avr --link port", avr_chip.PACKAGES),
        ("firmware build uno --baud 500000", "gcc-avr avr-libc"),
        ("firmware build stm32f405 --baud 500000", "gcc-arm-none-eabi"),
    ],
)
def test_without_the_toolchain_the_message_names_the_packages(arguments, packages):
    done = cli(*arguments.split(), env={"PATH": ""})
    assert (done.returncode, f"apt install {packages}\n" in done.stderr) == (2, True)
    assert not list(Path().iterdir())


class BootLoader(threading.Thread):
    """The STK500 commands that an Uno's boot loader answers, on a pseudo-terminal."""

    def __init__(self):
        super().__init__()
        self.line, self.flash, self.running = TerminalLine(), bytearray(b"\xff" * 32768), True

    def take(self, count):
        while len(self.unread) < count:
            if not self.running:
                raise EOFError
            self.unread += self.line.read() or threading.Event().wait(0.001) or b""
        taken, self.unread = self.unread[:count], self.unread[count:]
        return taken

    def run(self):
        self.unread, address = b"", 0
        with suppress(EOFError):
            while True:
                command = self.take(1)
                fields = self.take({b"A": 1, b"B": 20, b"E": 5, b"U": 2, b"V": 4, b"d": 3, b"t": 3}.get(command, 0))
                answer = {b"A": b"\x04", b"V": b"\0", b"u": b"\x1e\x95\x0f"}.get(command, b"")
                page = slice(address, address + int.from_bytes(fields[:2], "big"))
                if command == b"U":
                    address = 2 * int.from_bytes(fields, "little")
                elif command == b"d":
                    self.flash[page] = self.take(page.stop - page.start)
                elif command == b"t":
                    answer = bytes(self.flash[page])
                self.take(1)
                self.line.write(b"\x14" + answer + b"\x10")


@pytest.fixture
def boot_loader():
    board = BootLoader()
    board.start()
    yield board
    board.running = False
    board.join()
    board.line.close()


@needs_avrdude
def test_avrdude_flashes_the_very_binary_that_is_built_and_emulated(boot_loader):
    cli_json("firmware", "flash", "Uno", "--port", boot_loader.line.port_name)
    built = flash_bytes(Path(cli_json("firmware", "build", "nano")["output"]).read_bytes())
    assert len(built) > 3000
    assert boot_loader.flash[: len(built)] == built == avr_chip.firmware(1_000_000)


@needs_avrdude
def test_the_manuals_new_board_is_built_and_flashed(boot_loader):
    shutil.copy(TARGETS["uno"].source, "my_board.c")
    for _, *words in commands("hardware", "my_board.c"):
        cli_json(*(word.replace("/dev/ttyACM0", boot_loader.line.port_name) for word in words))
    built = flash_bytes(Path("dmctrl-my_board.hex").read_bytes())
    assert len(built) > 3000
    assert boot_loader.flash[: len(built)] == built


@needs_arm
def test_the_manuals_two_keys_give_a_board_a_controller():
    source = TARGETS["stm32f405"].source
    shutil.copytree(source.parent, ".", dirs_exist_ok=True)
    bare = re.sub(r"(?m)^(arithmetic|control) = .*\n", "", source.read_text())
    Path("my_board.c").write_text(bare)
    assert find_target("my_board.c").capacity is None
    Path("my_board.c").write_text(bare.replace("/* build\n", "/* build\n" + block("on-board", "arithmetic =")))
    assert find_target("my_board.c").capacity == TARGETS["stm32f405"].capacity
    assert len(flash_bytes(dmctrl.build_firmware("my_board.c").read_bytes())) > 3000


@pytest.mark.parametrize(
    ("board", "port", "message"),
    [
        ("uno", "absent", "not a serial port"),
        ("nanoo", "absent", "Did you mean 'nano'"),
        ("stm32f405", "absent", "st-flash"),
        ("arduino", "absent", "library"),
    ],
)
def test_what_cannot_be_flashed_says_why(board, port, message):
    with pytest.raises(dmctrl.InputError, match=message):
        dmctrl.flash_firmware(board, port)


@needs_avr
@needs_arduino
def test_the_arduino_example_compiles_handshakes_and_drives_its_pin(tmp_path):
    with closing(avr_chip.AvrChip(arduino_example("TwoCoils", tmp_path), 0.01)) as chip:
        chip.set_pins(False, False)

        def after(*messages):
            chip.receive(b"".join(map(encode, messages)))
            return FrameParser().feed(chip.sample(INPUTS))

        (info,) = after(Hello(1, 7))
        assert (bytes(info.name), info.actuators, info.sensors) == (b"arduino", 2, 4)
        assert after(configure(20000)._replace(period_ns=10**7))[0].result == 0
        reading = after(Forces(1, 0, 2, (12800, 12800)), Arm(SESSION, ARM_KEY, 2))[-1]
        assert (reading.sample, reading.state, reading.codes) == (0, State.ARMED, (1920, 0))
        assert (chip.amplifiers_are_on, chip.compare_values[1]) == (True, 128 + 50)
        assert [after()[0] for _ in range(12)][-1].state == State.STOPPED
        assert not chip.amplifiers_are_on


@needs_qemu
def test_the_stm32_handshakes_and_streams_under_qemu(tmp_path):
    """QEMU has an interrupt controller, but no crystal, and a clock 10.5 times the internal oscillator's."""
    compile_image(TARGETS["stm32f405"], 1_000_000, tmp_path)
    limits = {"actuators.left.limit": 17, "actuators.right.drive": "pwm_direction"}
    limits |= {"sensors.scale": {"node": 9, "counts": 1e4}}
    rig = dmctrl.load_rig("paper_sim2", {"control.period": 1, "link.watchdog": 30, **limits})
    machine = ["-M", "netduinoplus2", "-display", "none", "-monitor", "none", "-nic", "none", "-serial", "pty"]
    command = ["qemu-system-arm", *machine, "-kernel", "firmware.elf"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as qemu:
        try:
            port = next(word for word in qemu.stdout.readline().split() if word.startswith("/dev/pts/"))
            with closing(SerialLink(port, link_settings(rig, simulated=False))) as hardware:
                hardware.open()
                assert "found no crystal" in hardware.cautions[0]
                hardware.arm(np.tile([10.0, -5.0], (20, 1)))
                samples = []
                while len(samples) < 15:
                    samples += hardware.read()
                assert hardware.disarm() is not None
        finally:
            qemu.kill()
    assert [(sample.index, sample.fault) for sample in samples[:15]] == [(index, None) for index in range(15)]
    np.testing.assert_allclose(samples[10].applied, [10, -5], atol=20 / 2048)
