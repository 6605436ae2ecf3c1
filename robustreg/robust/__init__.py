"""Resistant building blocks: trimmed fits, robust distances and studentised residuals."""
