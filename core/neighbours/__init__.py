"""The one neighbour index, its searches, and the spanning trees built on it."""
