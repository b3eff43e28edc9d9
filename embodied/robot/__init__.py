"""Puts a robot together with policies, episodes and the learner."""
