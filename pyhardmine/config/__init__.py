"""Settings: their schema, presets and overrides."""
