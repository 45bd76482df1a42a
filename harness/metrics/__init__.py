"""Matching, protocols, recall, statistics, diagnosis and the audit."""
