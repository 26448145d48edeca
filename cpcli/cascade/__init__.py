"""Cascades: thresholds, routing, search, the success model and metrics."""
