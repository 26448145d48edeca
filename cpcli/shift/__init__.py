"""Distribution shift: weights, adaptation and drift tests."""
