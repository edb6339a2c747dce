"""The `perflab` command."""
