"""A person's, or a script's, ways to steer the arm and to judge an episode."""
