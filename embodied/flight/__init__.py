"""Training and testing a quadrotor's policy. Nothing is stored but the result."""
