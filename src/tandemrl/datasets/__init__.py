"""Minari datasets, in both directions. Minari itself is imported only when one is used."""
