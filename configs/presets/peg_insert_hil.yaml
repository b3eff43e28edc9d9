# Insert a peg from two cameras, with a scripted operator's corrections and a learned reward.
env:
  id: embodied/PegInsert-v0
  count: 50
  max_steps: 200  # the latency halves the operator's speed
  latency: 0.1
  options: {sensors: [rgb], joint_state: true}
demonstrations: 20
stages: [imitate, online]
policy:
  temperature: 0.0
  execute: 2
  images: {shift: 0.016, masking: 0}  # a pixel of the wrist camera is 3 mm, and the play is 4
imitate:
  updates: 3000
online:
  method: dagger
  operator: {reaction: 0.3}
  classifier: {updates: 800}
  overlap: true
  rounds: 16
  episodes: 8
  snapshots: 4
  dagger: {updates: 900}
evaluation:
  episodes: 200
  interim: 0
  trial: 0
