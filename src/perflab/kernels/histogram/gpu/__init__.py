"""The histogram on a CUDA GPU."""
