# Push a T onto its outline in MuJoCo, from scripted demonstrations.
env:
  id: embodied/PushT-v0
  count: 256
demonstrations: 30
policy:
  angles: [4]
