"""Arrays in, arrays out: weighted statistics, kernels, losses and compiled loops."""
