# Every part runs, and none for long enough to learn.
cores: 1
env: {count: 8}
policy: {width: 32, depth: 2, steps: 3}
imitate: {updates: 40, batch: 32}
critics: {width: 32, batch: 32}
offline:
  rounds: 2
  episodes: 12
  critic_updates: 10
  iterations: 2
  improvement: {states: 32, updates: 5, batch: 32}
  reimitation: {updates: 5, batch: 32}
  gate: {width: 32, batch: 32, rollouts: 8, model_updates: 10, fqe_updates: 5}
online:
  rounds: 3
  episodes: 8
  reimitation: {updates: 5, sensors: {batch: 8}}
  ppo: {warm_up: 1, batch: 256}
  off_policy:
    critic_updates: 10
    improvement: {states: 32, updates: 5, batch: 32}
    residual: {states: 64, updates: 5, width: 32, batch: 32}
distill: {lessons: 3, states: 64, updates: 5, width: 32, batch: 32}
evaluation: {episodes: 8, trial: 8, videos: 0}
