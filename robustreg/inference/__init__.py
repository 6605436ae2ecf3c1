"""Covariances, tests, prediction limits and the bootstrap."""
