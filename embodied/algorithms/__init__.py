"""One file per method. Their settings are in `embodied.config`, which loads without torch."""
