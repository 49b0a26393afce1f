# Edit a value, then `boxless run` or `dvc repro`: only the steps that read it run again.

task: "detect"

# Seed of the first weights, the order of the images and the augmentation.
seed: 0

# Enlargement of every image. Raise it for objects under about 20 px.
scale: 1.0

data:
  # A tags table or a dataset folder.
  source: "data/tags.csv"
  # Annotated boxes, used only for scoring. By default those of a dataset folder.
  boxes: "data/boxes.csv"
  # A few boxes or points that are given to training on purpose.
  anchors: null
  # Existing proposals (`.mat` or Parquet) to use in place of selective search.
  proposals: null
  # The red, green and blue bands, or one grey band, counted from 1.
  bands: null
  # The share of images held out when the data has no split of its own.
  val_share: 0.15
  # Seed of that split.
  split_seed: 0

runtime:
  # `auto` takes CUDA where it is present.
  device: "auto"
  # `auto` takes bf16 only where the hardware has it.
  precision: "auto"
  # Training processes, one per GPU.
  ranks: 1

proposals:
  # The first segmentation's k values; each gives one hierarchy per colour space and strategy.
  thresholds: [100.0, 300.0]
  # The least area of a first segment, in pixels.
  min_segment: 50
  # Boxes with a shorter side are dropped.
  min_side: 16
  # Keep only this many of an image's best boxes.
  max_count: null
  # Seed of the ranking.
  seed: 0

backbone:
  # A timm vision transformer, ResNet or VGG.
  name: "vit_small_patch14_reg4_dinov2.lvd142m"
  # `hub` downloads them by name, `random` uses none; or a folder with `model.safetensors`.
  weights: "hub"
  # How many of a transformer's last blocks are left out. Earlier ones tell neighbours apart better.
  dropped_blocks: 2
  # How many of the last blocks train. At 0 a detector's features are computed once and cached.
  tuned_blocks: 0
  # Trade the last downsampling of a ResNet or VGG for dilation.
  dilated: false

features:
  # Enlargement of the image for a frozen backbone alone.
  zoom: 1.12
  # The largest square that a frozen backbone sees at once, after `zoom`.
  window: 448
  # The heads see this many principal components of frozen features; `null` keeps all channels.
  components: 192

heatmap:
  # Seed of the heatmap alone, so that another `seed` reruns no segmenter.
  seed: 0
  # A tag's logit is the mean of this many hottest cells.
  top_k: 12
  # The same in the first sixth of training, so that more cells get a chance.
  first_top_k: 50
  # The pull toward cells that stand out from their surround. At 0 a class may learn its setting.
  guidance: 0.5
  schedule:
    # The update rule.
    optimizer: "adamw"
    # Passes over the training images.
    epochs: 12.0
    # Small datasets repeat until they reach this many steps.
    min_steps: 400
    # A fixed number of steps, in place of `epochs`.
    steps: null
    # Images per step.
    batch: 16
    # The peak learning rate.
    lr: 0.003
    # `cycle` warms up and follows a cosine; `step` drops tenfold at each of `drops`.
    shape: "constant"
    # The share of the steps over which the rate rises.
    warmup: 0.0
    # Where a `step` schedule drops, as shares of the steps.
    drops: [0.6]
    # SGD's momentum.
    momentum: 0.9
    # Decay of weights; biases have none.
    weight_decay: 2.0
    # Biases' rate over `lr`.
    bias_lr_factor: 16.0
    # The backbone's rate over `lr`.
    backbone_lr_factor: 1.0
    # Each block of a transformer takes this share of the next one's rate.
    layer_decay: 1.0
    # Gradients with a larger overall norm are scaled down to it.
    max_gradient: null

seeds:
  # A SAM 2 model's name or folder. With `null`, seeds snap to proposals.
  segmenter: "facebook/sam2.1-hiera-tiny"
  # The segmenter sees each window at each of these sides. A larger one parts small neighbours.
  sides: [448]
  # The most points per class and window at which the segmenter is asked for masks.
  prompts: 24
  # Seeds score at least this share of the best of their class in their image.
  keep: 0.5
  # A mask's box grows on each side by this share of its size, because people draw boxes loosely.
  margin: 0.1
  # How strongly masks of their class's usual size and shape are preferred to parts and groups.
  shape_power: 0.35

model:
  # The branch that learns from tags. `contrast` is a linear WSDDN that subtracts a box's surround.
  mil: "heatmap"
  # What the heads take as objects: the seeds and pseudo-labels, or boxes mined in every step.
  miner: "seeds"
  # The number of refinement heads. With 0 the MIL branch detects alone.
  refinements: 1
  # The dilation of each 3 x 3 convolution that trains between the backbone and the pooling.
  neck: [1, 2, 4]
  # The channels of those convolutions.
  neck_width: 64
  # `average` also pools a ring round the box; `max` is Fast R-CNN's RoI pooling.
  pooling: "average"
  # A box is pooled into this many bins a side.
  bins: 4
  # The two layers before the heads: new ones, or a VGG backbone's pretrained fc6 and fc7.
  trunk: "mlp"
  # The width of an `mlp` trunk.
  hidden: 256
  # The share dropped in training: of the map before an `mlp` trunk, or after fc6 and fc7.
  dropout: 0.0
  # Proposals drawn from each image in a step by the `seeds` miner. The others take all.
  samples: 128
  # Shorter sides, drawn by `weak`, at which a tuned backbone trains. Empty keeps the image's.
  sizes: []
  # A proposal that overlaps every mined box less than this is not taken as background.
  ignore_iou: 0.1
  # The weight of the first head's loss on mined boxes, whose scores are the MIL branch's small ones.
  first_head_weight: 1.0
  # The weight of the pseudo-label loss beside that on mined boxes.
  omega: 1.0

ipr:
  # Rebuild proposals from clusters in every step. PBCL uses the clusters even without this.
  enabled: true
  # Count the cosine of two proposals' features in their similarity.
  feature_term: true
  # Count their DIoU in it.
  spatial_term: true
  # The weight of the spatial term beside the feature term. Alone it has weight 1.
  beta: 0.1
  # A proposal more similar than this to a centre joins its cluster.
  tau: 0.9
  # A proposal that scores less starts no cluster.
  psi: 1e-05
  # Only this many of a class's best proposals can start a cluster.
  candidates: 64
  # The most clusters per tagged class.
  max_clusters: 8
  # Enlargement of the map before it is thresholded, for edges finer than its cells.
  upsample: 1
  # Rebuilt proposals with a side of fewer cells of the feature map are dropped.
  min_cells: 2.0
  # The weight of the losses over the rebuilt proposals.
  epsilon: 1.0

pbcl:
  # Add the contrastive loss between clustered proposals.
  enabled: false
  # A clustered proposal less similar than this to a centre can be its negative.
  delta: 0.3
  # The most negatives per cluster.
  negatives: 10
  # The temperature.
  kappa: 0.07
  # The loss's weight, the paper's lambda.
  weight: 0.1

# The PLMS stages under quoted names, in order.
stages:
  "1":
    # The stage whose weights and pseudo-labels this one starts from; `start` for the first.
    after: "start"
    schedule:
      # The update rule.
      optimizer: "adamw"
      # Passes over the training images.
      epochs: 3.0
      # Small datasets repeat until they reach this many steps.
      min_steps: 400
      # A fixed number of steps, in place of `epochs`.
      steps: null
      # Images per step.
      batch: 4
      # The peak learning rate.
      lr: 0.002
      # `cycle` warms up and follows a cosine; `step` drops tenfold at each of `drops`.
      shape: "cycle"
      # The share of the steps over which the rate rises.
      warmup: 0.1
      # Where a `step` schedule drops, as shares of the steps.
      drops: [0.6]
      # SGD's momentum.
      momentum: 0.9
      # Decay of weights; biases have none.
      weight_decay: 0.05
      # Biases' rate over `lr`.
      bias_lr_factor: 1.0
      # The backbone's rate over `lr`.
      backbone_lr_factor: 1.0
      # Each block of a transformer takes this share of the next one's rate.
      layer_decay: 1.0
      # Gradients with a larger overall norm are scaled down to it.
      max_gradient: null
    # Flips, and `model.sizes` where the backbone is tuned.
    weak: true
    # Quarter turns, and mosaics and colour jitter where the backbone is tuned.
    strong: true
    # With `strong` and a frozen backbone, also train on cached, jittered mosaics of the images.
    mosaics: false
    # Likewise up to this many mosaics of crops about seeds. Other miners get `mosaics` in their place.
    closeups: 0
  "2":
    after: "1"
    schedule:
      optimizer: "adamw"
      epochs: 3.0
      min_steps: 300
      steps: null
      batch: 4
      lr: 0.0015
      shape: "cycle"
      warmup: 0.1
      drops: [0.6]
      momentum: 0.9
      weight_decay: 0.05
      bias_lr_factor: 1.0
      backbone_lr_factor: 1.0
      layer_decay: 1.0
      max_gradient: null
    weak: true
    strong: true
    mosaics: false
    closeups: 300
  "3":
    after: "2"
    schedule:
      optimizer: "adamw"
      epochs: 5.0
      min_steps: 300
      steps: null
      batch: 4
      lr: 0.0015
      shape: "cycle"
      warmup: 0.1
      drops: [0.6]
      momentum: 0.9
      weight_decay: 0.05
      bias_lr_factor: 1.0
      backbone_lr_factor: 1.0
      layer_decay: 1.0
      max_gradient: null
    weak: true
    strong: true
    mosaics: false
    closeups: 450

# The stage that becomes the model: the last of `stages`.
last_stage: "3"

pseudo:
  # Detections that score higher become pseudo-labels.
  gamma: 0.9
  # A seed stays a label if a detection that scores higher lies on it. Each tag keeps at least its best.
  confirm: 0.3

predict:
  # A box that overlaps a better one of its class by more than this IoU is dropped.
  nms: 0.3
  # Lower such a box's score instead: by half at that IoU, by more above it and by less below.
  soft: true
  # Score each box again where the head has moved it, and take the geometric mean.
  rescore: true
  # A kept box moves to the mean, by score, of those that overlap it by more than this IoU. 1 is off.
  vote: 0.5
  # The most detections for each area of `features.window` squared.
  max_boxes: 100
  # Boxes that score less are dropped.
  least_score: 0.005
  # Scores are multiplied by the image's tag probability to this power.
  tag_power: 0.5
  # Average the scores with those on the mirrored image.
  flip: true
  # Shorter sides over which a tuned backbone's scores are averaged. Empty keeps the image's.
  sizes: []
  # `rebuilt` detects from IPR's proposals alone.
  proposals: "original"
