"""From run folders to statistics and figures. Nothing here imports torch, or writes to a run."""

from tandemrl.analysis.frame import load
from tandemrl.analysis.statistics import interquartile_mean, relative_performance

__all__ = ["interquartile_mean", "load", "relative_performance"]
