# One client sends four times what the backend can take.
# fairlane simulate examples/scenarios/flood.yaml --config examples/noisy-tenants.yaml --compare
duration: 9.5s
warmUp: 1.5s
backend: { slots: 4, backlog: 16, delay: 1ms }
clients:
  - { name: victim, rate: 100/s, work: 10ms }
  - { name: noise, rate: 1600/s, work: 10ms }
