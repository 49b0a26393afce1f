"""The training loop, augmentation, checkpoints and pseudo-label selection."""
