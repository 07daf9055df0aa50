"""From a table to points: which columns, and what is done to them. Fitting and predicting share it."""
