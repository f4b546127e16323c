"""Pulse control: after an impact, pulses of force that are found from the balance of momentum and energy."""
