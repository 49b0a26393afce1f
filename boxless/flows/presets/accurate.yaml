# `fast`, with a second and closer look by the segmenter.
backbone: {dropped_blocks: 2}
seeds: {sides: [448, 896]}
stages:
  "1": {after: start, schedule: {epochs: 3, min_steps: 400}}
  "2": {after: "1", closeups: 300, schedule: {epochs: 3, min_steps: 300, lr: 0.0015}}
  "3": {after: "2", closeups: 450, schedule: {epochs: 5, min_steps: 300, lr: 0.0015}}
predict: {soft: true, rescore: true}
