# The detection paper's losses and modules on cached features, sized for a CPU. No heatmap seeds, no SAM.
proposals: {max_count: 1000}
features: {components: 96}
model: {neck: [], dropout: 0.1, mil: contrast, miner: oicr, refinements: 3}
ipr: {enabled: true, tau: 0.7, upsample: 2, min_cells: 1.3}
pbcl: {enabled: true}
stages:
  "1": {after: start, strong: false, schedule: {epochs: 4, min_steps: 600, batch: 2}}
  "2": {after: "1", schedule: &later {epochs: 2, min_steps: 300, batch: 2, lr: 0.001}}
  "3": {after: "2", schedule: *later}
predict: {vote: 1, flip: false, tag_power: 0}
