# ManiSkill's StackCube from state, with 50 scripted demonstrations.
env:
  id: maniskill/StackCube-v1
  count: 64
  max_steps: 100  # its own 50 are too few for a careful demonstration
  options: {control_mode: pd_ee_delta_pose, reward_mode: sparse}
demonstrations: 50
imitate:
  updates: 12000
critics:
  discount: 0.98
offline:
  rounds: 3
  episodes: 128
online:
  rounds: 14
evaluation:
  episodes: 500
  trial: 128
