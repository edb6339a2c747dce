"""What is there: CPUs, memory, devices and software.

Standard library only. Every MPI rank reads a Machine as it starts, so the modules on that path also do
without `re`, `pathlib`, `typing` and `dataclasses`.
"""
