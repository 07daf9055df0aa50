"""The twelve distances: their names, their coordinates and the one primitive that computes them."""
