"""The routes, which do only HTTP."""
