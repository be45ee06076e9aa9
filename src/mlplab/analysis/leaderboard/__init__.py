"""Trials ranked on validation, and what may be said of the result."""
