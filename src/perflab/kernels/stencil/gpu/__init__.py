"""Single steps on a CUDA GPU."""
