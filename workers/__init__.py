"""The warm worker: a supervisor, and the runners that it forks to take jobs from RQ."""
