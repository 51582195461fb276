"""Who is independent of whom, and what held-out units say about a fit."""
