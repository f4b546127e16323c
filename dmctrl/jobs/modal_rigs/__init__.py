"""The job `identify -o` without `--rig`: from a measurement to a rig with a modal model."""
