"""How one launch of a command or a function is started, watched and understood."""
