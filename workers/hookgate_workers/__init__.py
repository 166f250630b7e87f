"""hookgate's RQ workers."""

lazy from hookgate_workers.rq.stock import run_current_job


def run() -> None:
    """The function of every job. Only a stock `rq worker` calls it."""
    run_current_job()
