"""Measuring: plans, identities, launches, rounds and the store."""
