# The detection paper on DIOR: OICR with IPR, PBCL and PLMS on a dilated VGG16. Needs a GPU.
proposals: {min_side: 20, max_count: 2000}
backbone: {name: vgg16.tv_in1k, tuned_blocks: 3, dilated: true}
features: {components: null}
model:
  mil: wsddn
  miner: oicr
  refinements: 3
  neck: []
  pooling: max
  bins: 7
  trunk: vgg
  dropout: 0.5
  sizes: [480, 576, 688, 864, 1200]
  first_head_weight: 3
ipr: {enabled: true, beta: 0.1, tau: 0.9, psi: 0.00001, epsilon: 1}
pbcl: {enabled: true, delta: 0.3, negatives: 10, weight: 0.1}
pseudo: {gamma: 0.7}
stages:
  "1":
    after: start
    strong: false
    schedule: &first
      optimizer: sgd
      steps: 100000
      batch: 1
      lr: 0.001
      shape: step
      warmup: 0
      momentum: 0.9
      weight_decay: 0.0005
      bias_lr_factor: 2
  "2":
    after: "1"
    schedule: &later {<<: *first, steps: 30000, lr: 0.0005}
  "3":
    after: "2"
    schedule: *later
predict: {nms: 0.3, vote: 1, least_score: 0.00001, tag_power: 0, flip: true, sizes: [576, 688, 864, 1200]}
