# HIL-SERL as published but for its encoder, on the task and with the operator of peg_insert_hil.
env:
  id: embodied/PegInsert-v0
  count: 50
  max_steps: 200
  latency: 0.1
  options: {sensors: [rgb], joint_state: true}
demonstrations: 20
stages: [online]
policy: {head: gaussian, gripper: 4, steps: 1, horizon: 1, execute: 1, depth: 2, images: {masking: 0}}
online:
  method: hil_serl
  operator: {reaction: 0.3, vetoes: true}  # or RL would only learn to fool the classifier
  classifier: {updates: 800}
  overlap: true
  rounds: 150
  episodes: 2
  snapshots: 5
evaluation:
  episodes: 200
  trial: 0
