"""From the command line to validated jobs. Nothing here imports torch, so mistakes are reported at once."""
