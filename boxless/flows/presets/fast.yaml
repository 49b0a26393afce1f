# The default detector: the schema's defaults are this preset.
