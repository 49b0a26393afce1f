"""Detection and classification with a trained model."""
