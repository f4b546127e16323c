"""The `control` section as a controller: its design, tuning and stability."""
