"""A simulated rig behind a real serial port. Internal: the public API is `dmctrl`."""
