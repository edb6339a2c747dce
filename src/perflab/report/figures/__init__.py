"""Figures, each made from a summary alone."""
