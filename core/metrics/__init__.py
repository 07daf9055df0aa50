"""Indices that score a clustering."""
