"""The measurements that all benchmarks share."""

import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from math import inf

import psutil

from tests.benchmarks.load import BenchmarkFailed, Load, send
from tests.benchmarks.posts import pushes
from tests.harness import is_listening, wait_for


@dataclass
class Settings:
    scale: float = 1
    seconds: float = 2
    """How long a measurement that is bound by time lasts."""
    profile: bool = False


settings = Settings()


def scaled(count, least=1):
    return max(round(count * settings.scale), least)


def say(text):
    """Progress. Only the results go to standard output."""
    print(text, file=sys.stderr, flush=True)


def family(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def resident_mb(process):
    return sum(member.memory_info().rss for member in family(process)) / 1e6


def redis_bytes(stack):
    memory = stack.redis.info("memory")
    buffers = "mem_clients_normal", "mem_aof_buffer", "mem_total_replication_buffers"
    return memory["used_memory"] - sum(memory[name] for name in buffers)


def cpu_seconds(process):
    """With those of its children that have ended."""
    user, system, *children = process.cpu_times()[:4]
    if sys.platform != "linux":
        return user + system + sum(children)
    # psutil counts in ticks of 10 ms. This is the clock that clock_getcpuclockid(3) would name.
    return time.clock_gettime(~process.pid << 3 | 2) + sum(children)


class CpuMeter:
    """The CPU time of these processes, of Redis (without its AOF rewrites) and of this one."""

    def __init__(self, stack, **processes):
        self._redis = stack.redis
        self._processes = processes | stack.beside_redis
        self._redis.config_resetstat()
        self._before = self._seconds()

    def per(self, count):
        """Microseconds for each of `count` things."""
        spent = {
            name: (s - self._before[name]) * 1e6 / count for name, s in self._seconds().items()
        }
        if settings.profile:
            say("  CPU each: " + ", ".join(f"{name} {us:,.0f} µs" for name, us in spent.items()))
            commands = self._redis.info("commandstats").items()
            for name, stats in sorted(commands, key=lambda item: -item[1]["usec"])[:10]:
                calls, us = stats["calls"] / count, stats["usec"] / count
                say(f"    {name.removeprefix('cmdstat_'):14}{calls:8.2f} calls {us:8.1f} µs")
        return spent

    def _seconds(self):
        seconds = dict.fromkeys(self._processes, 0)
        for name, process in self._processes.items():
            for member in family(process):
                with suppress(psutil.NoSuchProcess, OSError):  # it has just ended
                    seconds[name] += cpu_seconds(member)
        cpu = self._redis.info("cpu")
        redis = cpu["used_cpu_user"] + cpu["used_cpu_sys"]
        return seconds | {"Redis": redis, "generator": time.process_time()}


def start_ingress(stack):
    server = stack.serve()
    wait_for(lambda: server.poll() is not None or is_listening(stack.port))
    if server.poll() is not None:
        raise BenchmarkFailed("the ingress did not start")
    return server


def ingress_figures(stack, server, load):
    def data_bytes():
        stack.redis.config_resetstat()  # Redis keeps 24 KB of statistics for each command used
        return redis_bytes(stack)

    before, meter = data_bytes(), CpuMeter(stack, ingress=server)
    send(stack.port, load)
    cpu = meter.per(len(load.replies))
    figures = {"rate": load.per_second, "p50": load.latency(0.5), "p99": load.latency(0.99)}
    figures |= {"cpu": cpu["ingress"], "redis_cpu": cpu["Redis"], "memory": resident_mb(server)}
    figures["bytes"] = max(data_bytes() - before, 0) / len(load.replies)
    return figures | cpu_figures(cpu)


def cpu_figures(spent):
    return {f"{name} µs": microseconds for name, microseconds in spent.items()}


def accept(stack, server, load, **checks):
    """Time one load on a running ingress, and check that it was stored."""
    figures = ingress_figures(stack, server, load)
    stack.check(load, **checks)
    return figures


def fill(stack, posts):
    """Queue these through the stack's own ingress, and stop it."""
    server = start_ingress(stack)
    stack.deliver(Load(posts))
    server.kill_all()
    wait_rewritten(stack)


def wait_rewritten(stack):
    """So that the cost of filling Redis does not fall on what is timed next."""
    wait_for(lambda: not stack.redis.info("persistence")["aof_rewrite_in_progress"], 300)


def wait_done(stack, count, seconds=inf):
    """When `count` events were seen to be done, or `seconds` had passed; and how many were."""
    done, moved = 0, time.monotonic()
    deadline = moved + seconds
    pause = 0.005 * len(stack.project.config.sources) ** 0.5  # each source is one more field
    while (latest := stack.done()) < count and time.monotonic() < deadline:
        if latest > done:
            done, moved = latest, time.monotonic()
        elif time.monotonic() > moved + 60:
            raise BenchmarkFailed(f"only {done} of {count} jobs finished")
        time.sleep(pause)
    return time.monotonic(), latest


def drain(stack, worker, count, *, finish=True, after=0):
    """A worker's steady rate: from 20% of the jobs to 90%, so with no start-up and no tail.

    `after` is how many were done before these.
    """
    began, first = wait_done(stack, after + count * 0.2)
    meter = CpuMeter(stack, worker=worker)
    ended, last = wait_done(stack, after + count * 0.9)
    if last == first:
        raise BenchmarkFailed(f"{count} jobs are too few to time")
    cpu = meter.per(last - first)
    if finish:
        wait_done(stack, after + count)
    rate, memory = (last - first) / (ended - began), resident_mb(worker)
    figures = {"rate": rate, "cpu": cpu["worker"], "redis_cpu": cpu["Redis"], "memory": memory}
    return figures | cpu_figures(cpu)


def warm_ingress(stack, count=3000):
    """V8 needs a few thousand requests to reach its speed."""
    server = start_ingress(stack)
    stack.deliver(Load(pushes(scaled(count, 64))))
    return server
