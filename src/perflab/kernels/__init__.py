"""The kernels that ship with the lab. Each package's `case` module is what a study measures."""
