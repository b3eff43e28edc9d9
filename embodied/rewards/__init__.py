"""Rewards that are learned. Success is still reported by the task, or by a person."""
