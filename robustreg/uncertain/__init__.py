"""Regression on imprecise observations."""
