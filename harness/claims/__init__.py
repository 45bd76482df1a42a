"""What only the paper's cascade has: its cost analysis, and the verdicts on its claims."""
