"""Which points are launched in which round, and what their launches add up to."""
