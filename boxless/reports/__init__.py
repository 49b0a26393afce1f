"""The HTML report, overlays and heatmaps."""
