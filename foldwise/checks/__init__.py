"""Expectations, leak checks and drift."""
