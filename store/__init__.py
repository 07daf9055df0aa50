"""Every Redis key and queue call, and the stored format."""
