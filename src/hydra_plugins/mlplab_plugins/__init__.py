"""Hydra runs these modules at every start, in every project, so they import mlplab lazily."""
