"""From encoded rows to a trained model."""
