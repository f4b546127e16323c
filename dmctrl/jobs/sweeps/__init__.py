"""Many lockstep runs of one rig, as a table."""
