# For --config: settings that shorten preset paper's experiment to about two hours on two cores.
decoding:
  test: {beam: 10.5, max_active: 1200, lattice_beam: 4, adaptation_seconds: 120}
self_training:
  shares: [0.25, 1]
  expansion_shares: [0.25, 1]
