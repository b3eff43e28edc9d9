"""ManiSkill's tasks, on its GPU-parallel backend or on the CPU."""
