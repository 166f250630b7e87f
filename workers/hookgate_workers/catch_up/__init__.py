"""Recovering the deliveries that never arrived."""

from hookgate_workers.catch_up.feeds import validate
from hookgate_workers.catch_up.runner import catch_up, run_due
from hookgate_workers.providers.progress import Report

__all__ = ["Report", "catch_up", "run_due", "validate"]
