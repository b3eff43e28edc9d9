"""For benchmarks and tests: exported controllers in rotorpy, and on an emulated board."""
