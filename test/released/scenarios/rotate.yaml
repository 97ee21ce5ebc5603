# The flood comes with a new key each time.
# fairlane simulate examples/scenarios/rotate.yaml --config examples/noisy-tenants.yaml --compare
duration: 9.5s
warmUp: 1.5s
backend: { slots: 4, backlog: 16, delay: 1ms }
clients:
  - { name: victim, rate: 100/s, work: 10ms }
  - { name: noise, rate: 1500/s, work: 10ms, rotate: true }
