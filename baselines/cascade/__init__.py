"""The paper's coarse-to-fine cascade, its ablations and its recipes."""
