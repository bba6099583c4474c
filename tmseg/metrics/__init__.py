"""Scores of regions, classes and boundaries against truth."""
