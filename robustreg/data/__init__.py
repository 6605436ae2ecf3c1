"""From formulas, columns and arrays to `ModelData`."""
