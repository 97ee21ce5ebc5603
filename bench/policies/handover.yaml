# fixed.yaml with HAProxy's bounds on the queues. A round of the hand-over starts with empty queues, and is too
# short for fairlane to find out by itself that they will not drain.
capacity: { concurrency: 4 }
fairness: time
queue: { depth: 20, total: 500, maxWait: 500ms }
client: { key: [header:x-key], newFor: 500ms }
classes: { default: { weight: 4 }, strangers: { weight: 1 } }
rules: [{ match: { newcomer: true }, class: strangers }]
