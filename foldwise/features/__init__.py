"""Fitted encoders, from typed rows to a network's inputs."""
