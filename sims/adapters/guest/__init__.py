"""Runs in another Python environment, from 3.10 up, and serves its simulators to this one.

It imports only numpy, Gymnasium and the simulator, and its own files by relative import.
"""

DEFAULT_MAX_STEPS = 1000  # for environments that are registered without a limit
SUITES = {"metaworld": "metaworld", "libero": "hf-libero"}  # an id's prefix -> what to install
