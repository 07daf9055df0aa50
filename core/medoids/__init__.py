"""The search for medoids: rows that minimise the total distance from each row to its nearest one."""
