"""Presents results: as one HTML page that opens offline, as figures, and as tables in the terminal."""
