"""The fast paths on a CPU: kernels in place of torch, and seeds stacked into one update."""
