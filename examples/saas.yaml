# An API with plans. Limits say what a customer may spend; weights say who goes first when the backend is full.
upstream: http://127.0.0.1:3000
capacity: { concurrency: 8 }
weightPer: client
client:
  key: [header:x-api-key, ip]
  # All the keys of one organisation get one share. Your authentication in front must set this header, and drop a client's own.
  group: [header:x-org]
classes:
  default: # the free plan
    weight: 1
    limits:
      - { name: second, rate: 10/s }
      - { name: minute, rate: 60/min, algorithm: sliding-log }
      - { name: hour, rate: 500/h, algorithm: sliding-log }
  pro:
    weight: 4
    limits:
      - { name: pro-second, rate: 100/s }
      - { name: pro-hour, rate: 50000/h, algorithm: sliding-counter, per: group }
  webhooks: # go first, and find a slot free even while long reports hold all the others
    priority: 1
    capacity: { reserve: 1 }
rules:
  - { match: { path: /health }, exempt: true }
  # From your payment provider's addresses only, or anyone could take the priority.
  - { match: { path: /webhooks/*, ip: 198.51.100.0/24 }, class: webhooks }
  # Keys, or better their fingerprints: "sha256:" and the first 16 digits of `printf %s KEY | sha256sum`.
  - { match: { client: [example-pro-key-1, example-pro-key-2] }, class: pro }
  - { match: { method: POST, path: /v1/reports }, cost: 10 }
