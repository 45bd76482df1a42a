"""Planning, testing, scoring and profiling any method, and its run folder."""
