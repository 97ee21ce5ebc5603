# A few very long requests would take every slot.
# fairlane simulate examples/scenarios/slow.yaml --compare
duration: 130s
warmUp: 10s
backend: { slots: 4, backlog: 16, delay: 1ms }
clients:
  - { name: victim, rate: 100/s, work: 10ms }
  - { name: noise, rate: 5/s, work: 2s }
