"""The machinery of k-means: bounded assignment, the loop of Lloyd, and the search that refines it."""
