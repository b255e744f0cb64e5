"""The model file: YAML, or the same as JSON or as Python dicts. It can say all that a ``Model`` holds."""
