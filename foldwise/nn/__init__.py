"""The networks. `network` needs only NumPy; the other modules import TensorFlow."""
