"""Validation, scaling, tuning and the public estimator classes."""
