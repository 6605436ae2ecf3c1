"""The steps of the default estimator, one file each."""
