"""The evidence of a run: a table in the terminal, and `report.html`."""
