"""A folder that an observed launch has on its PYTHONPATH, so that every Python in it runs `sitecustomize`."""
