# The same task with action tokens on SmolVLM-256M, and PPO; or online.method=grpo.
env:
  id: embodied/Sort-v0
  count: 64
  options: {sensors: [rgb]}
demonstrations: 700
stages: [imitate, online]
policy:
  head: parallel_tokens  # or tokens, which are decoded one by one
  temperature: 0.0
  vla:
    model: HuggingFaceTB/SmolVLM-256M-Instruct
    layers: 3
    vision_layers: 1
    size: 64
    own_decoder: true  # the language model itself would cost far more
    expert_width: 0.25
    bins: 64
imitate: {updates: 8000, batch: 48, rate: 1.5e-3}
tuning: {stride: 4}
critics: {privileged: true}
online:
  method: ppo
  rounds: 8
  ppo: {rate: 2e-5, level: action, warm_up: 1, exploration: {temperature: 0.5}}
  grpo: {rate: 2e-5, level: token, exploration: {temperature: 0.5}}
