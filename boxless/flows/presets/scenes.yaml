# The default for class folders. Its values are the schema's own defaults.
task: classify
