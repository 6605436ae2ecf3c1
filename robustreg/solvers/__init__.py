"""The SVR engine: kernels, losses and compiled loops."""
