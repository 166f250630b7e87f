"""Finds how BullMQ runs fastest on a profile, as its users would: by trying."""

from tests.benchmarks import report
from tests.benchmarks.load import Load
from tests.benchmarks.measure import say, settings, start_ingress, wait_done
from tests.benchmarks.scenarios import timed_load, unsent, warm_rate

# peers/bullmq.js says what these mean.
_POOLS = {"plain": (1, 8, 32, 64), "auto": (1, 8), "bulk": (1, 4, 16)}
INGRESS = [f"{mode}:{size}" for mode, sizes in _POOLS.items() for size in sizes]
WORKER = ["plain:1", "auto:1", "plain:4", "plain:16"]


def tune(stack, *, worker):
    """The best tunings, and every one's rate. With no `worker`, that is left as it is."""
    stack.ingress_tuning = "plain:32"  # good enough everywhere to warm up quickly
    start_ingress(stack)
    guess = warm_rate(stack)

    def accept(tuning, seconds):
        stack.retune_ingress(tuning)
        stack.deliver(Load(unsent(stack, 64)))  # each new connection first sends its scripts
        return stack.deliver(timed_load(stack, guess, seconds)).per_second

    rates = {tuning: accept(tuning, settings.seconds / 5) for tuning in INGRESS}
    # So short a trial tells only the good from the bad, so the best have a longer one.
    best = sorted(rates, key=rates.get)[-3:]
    finals = {tuning: accept(tuning, settings.seconds / 2.5) for tuning in best}
    say(f"BullMQ's ingress, a second: {report.inline(rates)}; then {report.inline(finals)}")
    found = {"ingress": max(finals, key=finals.get), "worker": stack.worker_tuning}
    found["trials"] = {"ingress": rates, "ingress finals": finals}
    if worker:
        share = max(len(stack.acknowledged) / (len(WORKER) + 1), 500)
        rates = found["trials"]["worker"] = {each: _work(stack, each, share) for each in WORKER}
        say(f"BullMQ's worker, a second: {report.inline(rates)}")
        found["worker"] = max(rates, key=rates.get)
    return found


def _work(stack, tuning, share):
    """Its rate for a short time, or for a share of the queue, after a warm-up."""
    stack.worker_tuning = tuning
    # Never to the queue's end: the jobs that an earlier, killed worker held will not finish soon.
    if (short := share * 1.5 - stack.redis.llen("bull:github:wait")) > 0:
        stack.deliver(Load(unsent(stack, short)))
    before, worker = stack.done(), stack.work("parse", 64)
    wait_done(stack, before + 1)
    began, first = wait_done(stack, before + share * 0.4, settings.seconds / 4)
    ended, last = wait_done(stack, before + share, settings.seconds / 4)
    worker.kill_all()
    return (last - first) / (ended - began)
