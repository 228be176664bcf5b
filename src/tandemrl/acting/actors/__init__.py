"""Many environments that play into one replay of sequences: in this process, or on Dask workers."""
