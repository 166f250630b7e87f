"""Hides two libraries that the tests' tools need and `pip install hookgate` does not bring.

structlog and redis-py import them if they are there, which is a quarter of a process's start.
"""

import sys

sys.modules.update(rich=None, opentelemetry=None)
