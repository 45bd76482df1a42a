"""The training loop, checkpoints, devices and processes."""
