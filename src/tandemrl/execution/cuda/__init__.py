"""The fast paths on a GPU: CUDA graphs for updates and for acting."""
