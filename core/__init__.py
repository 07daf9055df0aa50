"""The numerical core: a table and a spec in, a result and a model out."""
