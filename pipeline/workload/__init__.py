"""From YAML to cases: positions, parameters and sweeps, validation, and tensor data."""
