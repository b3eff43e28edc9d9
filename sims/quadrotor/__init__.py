"""A quadrotor under direct control of its rotors' speeds."""
