"""The generated sample."""
