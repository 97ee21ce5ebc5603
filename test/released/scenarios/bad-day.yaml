# Most of what a scenario can say: a flood that comes and goes, and a backend that loses half its slots meanwhile.
# fairlane simulate examples/scenarios/bad-day.yaml --config examples/tenants.yaml --html bad-day.html
duration: 2min
backend:
  slots: 8
  backlog: 32
  slowdown: 0.2
  changes: [{ at: 60s, slots: 4 }, { at: 80s, slots: 8 }]
clients:
  - name: browsers
    class: paid
    count: 20
    rate: 4/s
    burst: 8
    work: { mean: 20ms, distribution: log-normal, sigma: 1 }
    retry: retry-after
  - { name: sync-job, concurrency: 4, think: 50ms, work: [{ mean: 10ms, weight: 9 }, { mean: 200ms }] }
  - { name: scraper, rate: 600/s, start: 30s, stop: 100s, work: 20ms, retry: at-once, retries: 1 }
