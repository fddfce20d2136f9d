"""Metrics, intervals, blending and paired comparison."""
