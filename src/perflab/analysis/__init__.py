"""Turns the launches of a study into tables, compares runs, and fits scaling laws."""
