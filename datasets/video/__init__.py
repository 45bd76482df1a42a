"""A video's frames or features, and their times."""
