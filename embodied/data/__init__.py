"""Episodes on disk and in batches, with one file per outside format."""
