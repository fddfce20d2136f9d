"""Expectations and leak checks."""
