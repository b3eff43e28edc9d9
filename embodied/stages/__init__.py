"""Each stage takes a session and a policy, and returns a new policy."""
