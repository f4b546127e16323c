"""What feedback does about loads and offsets."""
