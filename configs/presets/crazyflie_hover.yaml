# The hovering task of "Learning to Fly in Seconds", for comparison. Not for flying.
airframe: crazyflie_paper
task: hover
actor: [32, 32]
episode_steps: 80  # nearly every crash comes in the first second
ppo:
  iterations: 54
  vehicles: 512
  horizon: 20
  batch: 730
  rate: 7e-3
  critic_rate: 9e-3
  discount: 0.99
  trace: 0.92
  noise: [2.0, 1.2]
  critic: [32, 32]
