# One policy for every scenario, with no number per client.
capacity: { concurrency: 4 }
fairness: time
queue: { depth: 20, total: 500, maxWait: 500ms }
client: { key: [header:x-key], newFor: 500ms }
classes: { default: { weight: 4 }, strangers: { weight: 1 } }
rules: [{ match: { newcomer: true }, class: strangers }]
