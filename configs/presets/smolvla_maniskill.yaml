# Full-size SmolVLA on ManiSkill's PickCube from a camera. For one 24 GB GPU; unmeasured there.
env:
  id: maniskill/PickCube-v1
  count: 64
  max_steps: 60
  options: {control_mode: pd_ee_delta_pose, obs_mode: rgb, reward_mode: sparse}
  instruction: Pick up the red cube and hold it at the goal.
demonstrations: 100
policy: {head: flow, horizon: 8, execute: 4, vla: {}}  # or give your own with --policy
tuning: {cache_gb: 12.0}
imitate: {updates: 10000}
critics: {privileged: true}
device: cuda
