"""Finds how BullMQ runs fastest on a profile, as its users would: by trying."""

from functools import partial

from tests.benchmarks import report
from tests.benchmarks.load import Load
from tests.benchmarks.measure import say, settings, start_ingress, wait_done
from tests.benchmarks.scenarios import pass_through, timed_load, unsent, warm_rate

# peers/bullmq.js says what these mean.
_POOLS = {"plain": (1, 8, 32, 64), "auto": (1, 8), "bulk": (1, 4, 16)}
INGRESS = [f"{mode}:{size}" for mode, sizes in _POOLS.items() for size in sizes]
BACKLOG = ["plain:1", "auto:1", "plain:4", "plain:16"]
# A Worker that has run dry fetches one job at a time, so what suits a backlog may not suit traffic.
LIVE = ["plain:1", "plain:4", "plain:16", "plain:64"]


def tune(stack, *, worker):
    """The best tunings, and every one's rate. Those for the worker only if `worker`."""
    stack.tuning = {"ingress": "plain:32"}  # good enough everywhere to warm up quickly
    start_ingress(stack)
    guess, trials = warm_rate(stack), {}

    def best(title, tunings, rate_of):
        rates = trials[title] = {tuning: rate_of(tuning) for tuning in tunings}
        say(f"BullMQ's trial, {title}, a second: {report.inline(rates)}")
        return sorted(rates, key=rates.get, reverse=True)

    # So short a trial tells only the good from the bad, so the best have a longer one.
    good = best("ingress", INGRESS, partial(_accept, stack, guess, settings.seconds / 5))[:3]
    chosen, *_ = best("ingress again", good, partial(_accept, stack, guess, settings.seconds / 2.5))
    found = {"ingress": chosen}
    if worker:
        stack.retune_ingress(chosen)
        share = max(len(stack.acknowledged) / (len(BACKLOG) + 1), 500)
        found["backlog"], *_ = best("backlog", BACKLOG, partial(_work, stack, share))
        count = max(trials["ingress again"][chosen] * settings.seconds / 5, 64)
        found["live"], *_ = best("live", LIVE, partial(_keep_up, stack, count))
    return found, trials


def _accept(stack, guess, seconds, tuning):
    stack.retune_ingress(tuning)
    stack.deliver(Load(unsent(stack, 64)))  # each new connection first sends its scripts
    return stack.deliver(timed_load(stack, guess, seconds)).per_second


def _keep_up(stack, count, tuning):
    """From the first request to the last handler, after a warm-up."""
    stack.redis.flushall()
    stack.acknowledged.clear()
    stack.tuning["live"] = tuning
    worker = stack.work("parse", 64)
    pass_through(stack, {}, count / 2)
    rate = pass_through(stack, {}, count)["rate"]
    worker.kill_all()
    return rate


def _work(stack, share, tuning):
    """Its rate for a short time, or for a share of the queue, after a warm-up."""
    stack.tuning["backlog"] = tuning
    # Never to the queue's end: the jobs that an earlier, killed worker held will not finish soon.
    if (short := share * 1.5 - stack.redis.llen("bull:github:wait")) > 0:
        stack.deliver(Load(unsent(stack, short)))
    before, worker = stack.done(), stack.work_backlog("parse", 64)
    wait_done(stack, before + 1)
    began, first = wait_done(stack, before + share * 0.4, settings.seconds / 4)
    ended, last = wait_done(stack, before + share, settings.seconds / 4)
    worker.kill_all()
    return (last - first) / (ended - began)
