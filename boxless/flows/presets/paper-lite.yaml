# The detection paper's losses and modules on cached features, sized for a CPU. No heatmap seeds, no SAM.
proposals: {max_count: 600}
features: {components: 64}
model:
  mil: contrast
  miner: oicr
  refinements: 3
  neck: []
  bins: 2
  hidden: 128
  dropout: 0
  first_head_weight: 3
  omega: 5
ipr: {enabled: true, tau: 0.7, upsample: 2, min_cells: 1.3}
pbcl: {enabled: true}
pseudo: {gamma: 0.9}
stages:
  "1": {after: start, strong: false, schedule: {epochs: 2, min_steps: 1000, batch: 1, lr: 0.003}}
  "2": {after: "1", mosaics: true, schedule: {epochs: 1, min_steps: 500, batch: 1, lr: 0.003}}
  "3": {after: "2", mosaics: true, schedule: {epochs: 1, min_steps: 500, batch: 1, lr: 0.0015}}
predict: {vote: 1, flip: false, tag_power: 0, least_score: 0.0005}
