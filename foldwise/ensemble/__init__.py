"""Learners fitted by fold, their defaults, and their blend."""
