"""A study's points on a machine, with their placements and the points that they are compared with."""
