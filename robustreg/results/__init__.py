"""`fit`, its results and their summaries."""
