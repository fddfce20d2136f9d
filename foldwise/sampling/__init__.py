"""Copies, the split and augmentation."""
