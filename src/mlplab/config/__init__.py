"""Hydra configs in, typed trial descriptions out."""
