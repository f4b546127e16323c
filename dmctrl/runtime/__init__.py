"""The lifecycle node, its loop, the guards and the recorder."""
