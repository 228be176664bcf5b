"""Checkpoints: files that never change, and a manifest that names the current ones."""
