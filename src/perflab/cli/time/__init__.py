"""`perflab time`, which compares command lines and takes hyperfine's options."""
