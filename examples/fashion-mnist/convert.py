"""Writes Fashion-MNIST's 60,000 training images as a table of 784 features.

The data set is by Han Xiao, Kashif Rasul and Roland Vollgraf of Zalando Research (MIT licence).
On Debian and Ubuntu it comes with `apt-get install dataset-fashion-mnist`.
"""

import gzip
from pathlib import Path

import numpy as np

IMAGES = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")

pixels = np.frombuffer(gzip.decompress(IMAGES.read_bytes()), np.uint8, offset=16)
np.save(Path(__file__).with_name("images.npy"), pixels.reshape(-1, 28 * 28))
