"""What stands between feedback and a stable rig: a gentle start, a bound on the energy, and the on-off test."""
