"""Gaussian mixtures on sparse samples in superpixels."""
