# The DWSL paper's pooling and augmentation on a small network, with a schedule that fits a CPU.
task: classify
backbone: {name: resnet18.a1_in1k, tuned_blocks: 5}
model: {size: 224, k: 3, m: 3, average: false, dampening: 10}
augment: {zoom: [1, 1.0893], turns: false, degrees: 10, jitter: 0, patches: 1, smoothing: 0}
schedule: {epochs: 12, batch: 32, lr: 1.0e-3, backbone_lr_factor: 0.5, layer_decay: 1}
predict: {views: 1}
bank: {sizes: [224, 280, 374]}
