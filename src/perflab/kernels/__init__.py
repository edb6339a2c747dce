"""The kernels that ship with the lab.

Each is a package whose `case` module is what a study measures. The lab knows them only through `declarations`.
"""
