# Singh and Komodakis (2018). docs/scenes.md lists the values that the paper leaves open.
task: classify
backbone: {name: resnet101.tv_in1k, tuned_blocks: 5}
model: {size: 224, k: 3, m: 3, average: false, dampening: 10}
augment: {zoom: [1, 1.0893], turns: false, degrees: 10, jitter: 0, patches: 1, smoothing: 0} # 224 to 244 px
schedule:
  optimizer: adam
  epochs: 50
  min_steps: 1
  batch: 32
  lr: 1.0e-4
  shape: constant
  warmup: 0
  weight_decay: 0
  backbone_lr_factor: 1
  layer_decay: 1
  max_gradient: null
predict: {views: 1}
bank: {sizes: [224, 249, 280, 320, 374, 448, 560, 747]}
