"""Covey over HTTP, timed beside its peers. Run `make bench`."""
