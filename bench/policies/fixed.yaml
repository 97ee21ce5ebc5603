# One policy for every scenario, with no number per client. Only the weights scenario sends a plan.
capacity: { concurrency: 4 }
fairness: time
client: { key: [header:x-key], newFor: 500ms }
classes:
  default: { weight: 4 }
  strangers: { weight: 1 }
  gold: { weight: 4 }
  silver: { weight: 2 }
  bronze: { weight: 1 }
rules:
  - { match: { header: { x-plan: gold } }, class: gold }
  - { match: { header: { x-plan: silver } }, class: silver }
  - { match: { header: { x-plan: bronze } }, class: bronze }
  - { match: { newcomer: true }, class: strangers }
