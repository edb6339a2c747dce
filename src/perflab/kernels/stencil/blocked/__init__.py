"""Many steps in each pass over the memory: AA streaming with temporal blocking, and deep halos."""
