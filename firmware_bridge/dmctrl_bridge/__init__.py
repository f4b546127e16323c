"""The host's end of the serial link. Internal: the public API is `dmctrl`."""
