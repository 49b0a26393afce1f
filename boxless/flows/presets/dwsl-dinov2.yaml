# DWSL on a fine-tuned DINOv2. Its values are the schema's own defaults.
task: classify
