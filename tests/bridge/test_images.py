"""The built images that are shipped, and the baud rates that a build keeps."""

import json
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from dmctrl.core.errors import InputError
from dmctrl_bridge import images
from dmctrl_bridge.targets import TARGETS
from dmctrl_bridge.toolchain import compile_image
from dmctrl_sim.avr_chip import AvrChip, firmware
from helpers import cli
from toolchains import needs_arm, needs_avr

BOARDS = [pytest.param("uno", marks=needs_avr), pytest.param("stm32f405", marks=needs_arm)]


@pytest.mark.parametrize("board", TARGETS)
def test_the_shipped_images_are_not_stale(board):
    assert images.shipped_image(TARGETS[board], images.DEFAULT_BAUD), "run 'make firmware', and commit its images"


@pytest.mark.parametrize("board", BOARDS)
def test_the_sources_build_with_no_warning_and_to_the_shipped_bytes_by_the_same_compiler(board, tmp_path):
    target = TARGETS[board]
    image = compile_image(target, images.DEFAULT_BAUD, tmp_path)
    subprocess.run([f"{target.tool_prefix}objcopy", "-O", "binary", "firmware.elf", "firmware.bin"], check=True)
    flash = Path("firmware.bin").read_bytes()
    assert images.flash_bytes(image.read_bytes()) == flash
    if json.loads(images.MANIFEST.read_text())[target.name]["compiler"] == images.compiler_version(target):
        assert images.flash_bytes(images.shipped_image(target, images.DEFAULT_BAUD)) == flash


@pytest.mark.parametrize(("board", "chip"), [("nano", "atmega328p"), ("stm32f405", "stm32f405")])
def test_a_build_at_the_default_rate_needs_no_compiler(board, chip):
    assert cli("firmware", "build", board, env={"PATH": ""}).returncode == 0
    assert Path(f"dmctrl-{chip}.hex").read_bytes() == (images.IMAGES / f"{chip}.hex").read_bytes()


def test_another_rate_with_no_compiler_names_both_fixes():
    done = cli("firmware", "build", "uno", "--baud", 115200, env={"PATH": ""})
    assert (done.returncode, "Keep to 1000000 baud" in done.stderr, "apt install" in done.stderr) == (2, True, True)


@needs_avr
def test_floating_point_is_refused_where_an_int_is_not_a_word(tmp_path):
    """The QP's indices would be laid over the design's tables."""
    with pytest.raises(InputError, match="needs a 32-bit processor"):
        compile_image(TARGETS["uno"]._replace(arithmetic="float"), images.DEFAULT_BAUD, tmp_path)


def test_no_shipped_image_stands_in_for_other_sources_or_flags(tmp_path, monkeypatch):
    uno = TARGETS["uno"]
    (copy := tmp_path / "board.c").write_text(uno.source.read_text())
    assert images.shipped_image(uno._replace(source=copy), images.DEFAULT_BAUD)
    copy.write_text(uno.source.read_text().replace("WDTO_15MS", "WDTO_30MS"))
    assert images.shipped_image(uno._replace(source=copy), images.DEFAULT_BAUD) is None
    assert images.shipped_image(uno, 500_000) is None
    monkeypatch.setenv("DMCTRL_CFLAGS", "-DNDEBUG")
    assert images.shipped_image(uno, images.DEFAULT_BAUD) is None


@needs_avr
@pytest.mark.parametrize("baud", [57600, 115200])
def test_the_unos_uart_runs_at_the_rate_of_its_usb_bridge(baud):
    """That is an ATmega16U2 at 16 MHz, which doubles its UART's speed at every rate but 57600."""
    bridge_hz = 1e6 if baud == 57600 else 2e6
    with closing(AvrChip(firmware(baud), 0.01)) as chip:
        is_doubled, divisor = chip.memory(0xC0) >> 1 & 1, (chip.memory(0xC5) << 8 | chip.memory(0xC4)) + 1
    assert (1e6 + 1e6 * is_doubled) / divisor == pytest.approx(bridge_hz / round(bridge_hz / baud))
