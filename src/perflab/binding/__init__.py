"""Who runs where: a Machine and a request give each rank a placement.

Standard library only, and as little of it as `hardware` allows itself.
"""
