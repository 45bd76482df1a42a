"""Figures, tables and pages. This package draws saved results and computes no metric."""
