# A backend with room loses a dependency for 30 seconds, and answers 503 after a second. Counting begins 5 seconds later.
# fairlane simulate examples/scenarios/outage.yaml --compare
duration: 215s
warmUp: 95s
backend:
  delay: 1ms
  outages: [{ start: 60s, stop: 90s, failAfter: 1s }]
clients:
  - name: light
    count: 50
    rate: 1/s
    work: { mean: 300ms, distribution: log-normal, sigma: 0.5 }
