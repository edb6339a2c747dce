"""A folder that each Python of an observed launch has on its PYTHONPATH, so that it runs `sitecustomize`."""
