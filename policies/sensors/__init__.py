"""Encoders that turn each step's images and point clouds into a few numbers."""
