"""Object detection and scene classification for aerial imagery, trained from image-level tags."""
