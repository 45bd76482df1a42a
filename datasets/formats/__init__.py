"""One reader for each format of labels, results and side files."""
