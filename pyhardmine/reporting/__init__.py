"""Reports: `metrics` measures, `sections` describes the results, and `rendering` lays them out."""
