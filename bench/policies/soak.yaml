# fixed.yaml's cap. The limit gives every client a balance to remember, and the table is small enough
# to be full well within the first minute.
capacity: { concurrency: 4 }
fairness: time
limits: [600/s]
client: { key: [header:x-key], newFor: 500ms, max: 20000 }
classes: { default: { weight: 4 }, strangers: { weight: 1 } }
rules: [{ match: { newcomer: true }, class: strangers }]
