"""Recovering the deliveries that never arrived."""

from hookgate_workers.catch_up.progress import Report
from hookgate_workers.catch_up.runner import catch_up, run_due, validate

__all__ = ["Report", "catch_up", "run_due", "validate"]
