"""The jobs on a board, which the bridge does."""

from dmctrl_bridge.discovery import list_ports
from dmctrl_bridge.firmware import build_firmware, flash_firmware

__all__ = ["build_firmware", "flash_firmware", "list_ports"]
