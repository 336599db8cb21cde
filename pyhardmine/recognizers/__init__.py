"""Teachers, recognizers and trainers: their protocols, and the registry of backends."""
