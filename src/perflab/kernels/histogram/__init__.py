"""Gradient histograms, the inner loop of gradient-boosted trees."""

from perflab.kernels.histogram.builder import HistogramBuilder

__all__ = ["HistogramBuilder"]
