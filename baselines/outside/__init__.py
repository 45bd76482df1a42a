"""A user's own method: its recipe, importing its class, and running it."""
