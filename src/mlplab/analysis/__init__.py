"""Stored runs, turned into something a person can read."""
