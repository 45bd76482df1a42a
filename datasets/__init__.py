"""Segments, label and result formats, benchmark adapters, video reading and the generated sample."""
