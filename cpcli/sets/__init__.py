"""Prediction sets: scores, calibration, set building and metrics."""
