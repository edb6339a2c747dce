"""A folder on the PYTHONPATH of an observed or profiled launch, so that its Pythons run `sitecustomize`."""
