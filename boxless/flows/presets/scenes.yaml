# The default for class folders: one linear layer on second moments of frozen DINOv2 features.
task: classify
model: {head: moments, size: 392}
predict: {views: 1}
