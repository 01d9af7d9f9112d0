"""Scores for responses and for reply links."""

from .bootstrap import mean_interval, ratio_interval, response_intervals
from .modules import export_metric

__all__ = ["export_metric", "mean_interval", "ratio_interval", "response_intervals"]
