# Written by boxless from boxless/tasks/graph.py. Change params.yaml, not this file.
stages:
  code:
    cmd: exec sh .boxless/step code
    deps:
    - .boxless/package
    params:
    - task
    outs:
    - artifacts/code
  prepare:
    cmd: exec sh .boxless/step prepare
    deps:
    - data
    - .boxless/watched/elsewhere
    - .boxless/watched/anchors
    - artifacts/code/prepare
    params:
    - data.source
    - data.anchors
    - data.bands
    - data.val_share
    - data.split_seed
    outs:
    - artifacts/images.parquet
    - artifacts/radiometry.json
    - artifacts/tags.parquet
    - artifacts/anchors.parquet
  truth:
    cmd: exec sh .boxless/step truth
    deps:
    - artifacts/images.parquet
    - data
    - .boxless/watched/elsewhere
    - .boxless/watched/boxes
    - artifacts/code/truth
    params:
    - data.source
    - data.boxes
    outs:
    - artifacts/truth.parquet
  proposals:
    cmd: exec sh .boxless/step proposals
    deps:
    - artifacts/images.parquet
    - artifacts/radiometry.json
    - .boxless/watched/proposals
    - artifacts/code/proposals
    params:
    - scale
    - proposals
    - data.proposals
    outs:
    - artifacts/proposals.parquet
  features:
    cmd: exec sh .boxless/step features
    deps:
    - artifacts/images.parquet
    - artifacts/radiometry.json
    - .boxless/watched/backbone
    - artifacts/code/features
    params:
    - scale
    - backbone
    - features
    - runtime
    outs:
    - artifacts/features
  heatmap:
    cmd: exec sh .boxless/step heatmap
    deps:
    - artifacts/images.parquet
    - artifacts/tags.parquet
    - artifacts/anchors.parquet
    - artifacts/features
    - .boxless/watched/backbone
    - artifacts/code/heatmap
    params:
    - scale
    - backbone
    - features
    - heatmap
    - runtime
    - model.mil
    outs:
    - artifacts/start/weights.safetensors
  seeds:
    cmd: exec sh .boxless/step seeds
    deps:
    - artifacts/images.parquet
    - artifacts/radiometry.json
    - artifacts/tags.parquet
    - artifacts/anchors.parquet
    - artifacts/features
    - artifacts/proposals.parquet
    - artifacts/start/weights.safetensors
    - .boxless/watched/backbone
    - .boxless/watched/seeds
    - artifacts/code/seeds
    params:
    - scale
    - backbone
    - features
    - heatmap
    - runtime
    - seeds
    - model.mil
    - model.miner
    outs:
    - artifacts/start/labels.parquet
  train:
    foreach: ${stages}
    do:
      cmd: exec sh .boxless/step "$DVC_STAGE"
      deps:
      - artifacts/images.parquet
      - artifacts/radiometry.json
      - artifacts/tags.parquet
      - artifacts/features
      - artifacts/proposals.parquet
      - artifacts/start/labels.parquet
      - artifacts/${item.after}/weights.safetensors
      - artifacts/${item.after}/labels.parquet
      - .boxless/watched/backbone
      - artifacts/code/train
      params:
      - seed
      - scale
      - backbone
      - features
      - heatmap
      - runtime
      - proposals
      - model
      - ipr
      - pbcl
      - predict.sizes
      - stages.${key}
      outs:
      - artifacts/${key}/weights.safetensors
      plots:
      - artifacts/${key}/log.csv:
          x: step
      - artifacts/${key}/sizes.csv:
          template: bar_horizontal
          x: percent
          y: proposals
  predict:
    foreach: ${stages}
    do:
      cmd: exec sh .boxless/step "$DVC_STAGE"
      deps:
      - artifacts/images.parquet
      - artifacts/radiometry.json
      - artifacts/tags.parquet
      - artifacts/features
      - artifacts/proposals.parquet
      - artifacts/${key}/weights.safetensors
      - .boxless/watched/backbone
      - artifacts/code/predict
      params:
      - seed
      - scale
      - backbone
      - features
      - heatmap
      - runtime
      - model
      - ipr
      - predict
      outs:
      - artifacts/${key}/detections.parquet
      - artifacts/${key}/tag_scores.parquet
  pseudo:
    foreach: ${stages}
    do:
      cmd: exec sh .boxless/step "$DVC_STAGE"
      deps:
      - artifacts/images.parquet
      - artifacts/tags.parquet
      - artifacts/anchors.parquet
      - artifacts/${key}/detections.parquet
      - artifacts/start/labels.parquet
      - artifacts/code/pseudo
      params:
      - pseudo
      outs:
      - artifacts/${key}/labels.parquet
  evaluate:
    foreach: ${stages}
    do:
      cmd: exec sh .boxless/step "$DVC_STAGE"
      deps:
      - artifacts/images.parquet
      - artifacts/tags.parquet
      - artifacts/truth.parquet
      - artifacts/proposals.parquet
      - artifacts/${key}/detections.parquet
      - artifacts/${key}/tag_scores.parquet
      - artifacts/code/evaluate
      metrics:
      - artifacts/${key}/metrics.json
      plots:
      - artifacts/${key}/curves.csv:
          x: recall
          y: precision
          template: scatter
  model:
    cmd: exec sh .boxless/step model
    deps:
    - artifacts/images.parquet
    - artifacts/radiometry.json
    - artifacts/tags.parquet
    - artifacts/${last_stage}/weights.safetensors
    - artifacts/${last_stage}/detections.parquet
    - artifacts/${last_stage}/tag_scores.parquet
    - artifacts/${last_stage}/labels.parquet
    - .boxless/watched/backbone
    - .boxless/watched/seeds
    - artifacts/code/model
    params:
    - task
    - seed
    - scale
    - runtime
    - proposals
    - backbone
    - features
    - heatmap
    - seeds
    - model
    - ipr
    - pbcl
    - stages
    - last_stage
    - pseudo
    - predict
    outs:
    - model
  report:
    cmd: exec sh .boxless/step report
    deps:
    - artifacts
    - model
    - .boxless/watched/backbone
    - .boxless/watched/seeds
    - artifacts/code/report
    params:
    - task
    - seed
    - scale
    - runtime
    - proposals
    - backbone
    - features
    - heatmap
    - seeds
    - model
    - ipr
    - pbcl
    - stages
    - last_stage
    - pseudo
    - predict
    outs:
    - report.html
    metrics:
    - metrics.json
