"""The methods behind one small interface: the cascade and its ablations, their recipes, and published figures."""
