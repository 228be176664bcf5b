"""From the command line to checked jobs, and from a job to objects.

Only `classes` and `build` import torch, so most mistakes are reported at once.
"""
