"""What is there: CPUs, caches, memory and software. Standard library only."""
