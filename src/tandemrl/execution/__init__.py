"""Ways to run the one update: plain, compiled, captured in a CUDA graph, or stacked over seeds."""
