"""`compare`, `diagnose` and `detect_outliers`."""
