"""The DVC project, presets, and the Prefect flows that run it."""
