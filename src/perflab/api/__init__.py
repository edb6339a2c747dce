"""`perflab.run` and `perflab.time`, which measure from Python."""
