# ManiSkill's StackCube from state, with 50 scripted demonstrations.
env:
  id: maniskill/StackCube-v1
  count: 64
  max_steps: 100  # its own 50 are too few for a careful demonstration
  options: {control_mode: pd_ee_delta_pose, reward_mode: sparse}
demonstrations: 50
policy:
  clip: 5.0
imitate:
  updates: 12000
critics:
  lookahead: 2
  width: 192
collection:
  noise: 0.15
offline:
  rounds: 2
  episodes: 128
  improvement: {climb: 0.05, exploration: {min_std: 0.04}}
online:
  rounds: 22
  off_policy:
    critic_updates: 900
    recent: 30000
    improvement: {climb: 0.05, rate: 6e-4, exploration: {min_std: 0.04}}
    residual: {states: 4096}
distill:
  lessons: 16
  width: 384
evaluation:
  episodes: 500
  interim: 128
  trial: 128
