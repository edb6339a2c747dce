"""Finds timer reports in a log. Each format is a parser that takes a line at a time."""
