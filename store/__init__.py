"""Every Redis key and queue call, and the stored format. docs/storage.md describes the keys."""
