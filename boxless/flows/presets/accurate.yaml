# `fast`, then a longer stage on many more close-ups.
backbone: {dropped_blocks: 2}
stages:
  "1": {after: start, schedule: {epochs: 3, min_steps: 400}}
  "2": {after: "1", closeups: 300, schedule: {epochs: 3, min_steps: 300, lr: 0.0015}}
  "3": {after: "2", closeups: 450, schedule: {epochs: 5, min_steps: 300, lr: 0.0015}}
  "4": {after: "3", closeups: 1300, schedule: {epochs: 4, min_steps: 600, lr: 0.001}}
predict: {soft: true, rescore: true}
