"""The public estimator classes, their tuning and the registry of names."""
