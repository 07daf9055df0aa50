"""The warm RQ worker and its task."""
