"""The STREAM triad, with which the lab calibrates the memory bandwidth."""
