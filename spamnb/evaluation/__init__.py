"""Measuring how well the filter does, and finding labels that are wrong."""
