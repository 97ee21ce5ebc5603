# One policy for every scenario, with no number per client.
capacity: { concurrency: 4 }
fairness: time
client: { key: [header:x-key], newFor: 500ms }
classes: { default: { weight: 4 }, strangers: { weight: 1 } }
rules: [{ match: { newcomer: true }, class: strangers }]
