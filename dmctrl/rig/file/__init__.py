"""The rig file's syntax and keys: reading, checking and writing one."""
