"""Monte Carlo designs, the engine that runs them, and the papers' studies."""
