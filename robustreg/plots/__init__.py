"""All drawing, from plain arrays and frames."""
