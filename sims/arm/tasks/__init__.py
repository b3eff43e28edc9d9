"""Each task is one file, and a scene of the same name."""
