"""Who runs where: a Machine and a policy give placements. Standard library only."""
