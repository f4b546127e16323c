"""A linkage's pose from its independent joints, block by block and with no iteration."""
