"""Fitted encoders, from typed rows to a learner's inputs."""
