"""Off-policy evaluation: estimators that take no environment steps, and the gate on them."""
