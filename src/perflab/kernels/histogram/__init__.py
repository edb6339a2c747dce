"""Gradient histograms, the inner loop of gradient-boosted trees."""

from perflab.kernels.histogram.builder import HistogramBuilder
from perflab.kernels.histogram.reading.binning import Binner, to_bins
from perflab.kernels.histogram.reading.tables import read_bins

__all__ = ["Binner", "HistogramBuilder", "read_bins", "to_bins"]
