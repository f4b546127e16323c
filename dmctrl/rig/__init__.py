"""The rig file, and the jobs that start from one."""
