"""Cells, to numbers, dates and categories."""
