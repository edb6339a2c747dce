"""The files of a results folder: where they are, and the launches that they keep."""
