"""Trees of merges: building them, and cutting them into clusters.

A *linkage* is scipy's n-1 by 4 matrix. Row i joins two nodes at a height, gives the number of rows
below, and is itself node n+i; nodes 0 to n-1 are the rows.
"""
