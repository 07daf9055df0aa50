"""The steps of the density methods, between the neighbour index and the algorithms."""
