# A shop whose partners export its catalogue every morning.
upstream: http://127.0.0.1:3000
capacity: { concurrency: 4 } # the backend's workers
queue: { maxWait: 2s }
fairness: time

classes:
  default: { weight: 1 } # people who browse
  checkout: { weight: 1 } # people who pay
  exports: { weight: 1 } # partners' scripts, which retry

rules:
  - { match: { path: /checkout }, class: checkout }
  - { match: { path: /export }, class: exports }
