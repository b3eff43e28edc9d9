# A Meta-World task from 10 scripted demonstrations: give --env metaworld/TASK and env.python=DIR.
env:
  id: metaworld/pick-place-v3
  count: 32
  max_steps: 200
demonstrations: 10
policy:
  horizon: 8
  execute: 8
imitate:
  updates: 5000
critics:
  width: 192
  expectile: 0.8
offline:
  rounds: 2
  episodes: 64
online:
  rounds: 20
  episodes: 64
  off_policy:
    critic_updates: 600
    recent: 40000
    improvement: {states: 3072, rate: 6e-4}
    residual: {states: 4096}
distill:
  lessons: 16
  width: 384
evaluation:
  episodes: 500
  interim: 64
  trial: 64
