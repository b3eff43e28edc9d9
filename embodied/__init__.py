"""The pipeline and the CLI. Empty of imports, so that `embodied.spec` stays light."""
