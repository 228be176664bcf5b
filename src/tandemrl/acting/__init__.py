"""Runs policies in environments, to collect data or to evaluate."""
