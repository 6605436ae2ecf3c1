"""Linear algebra, weighted statistics and the decorator for compiled loops."""
