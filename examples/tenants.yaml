# Paid and free tenants in front of a backend that works on four requests at a time.
upstream: http://127.0.0.1:3000
capacity: { concurrency: 4 }
fairness: time
client: { key: [header:x-api-key, ip] }
classes:
  paid: { weight: 4, weightPer: client }
  default: { weight: 1, weightPer: client }
rules:
  # Something trusted in front must set this header, and remove it from what clients send.
  - { match: { header: { x-plan: paid } }, class: paid }
