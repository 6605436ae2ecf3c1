"""Formulas, results, the bootstrap, comparisons and diagnostics."""
