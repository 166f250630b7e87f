"""hookgate's benchmarks. Run them on a machine that is doing nothing else.

  [SCENARIO...]    beside its peers: {scenarios}
                   and only if named: {others}
  wide [NAME...]   alone, on many inputs: {groups}
  backlog          with a million events queued, against none
  embedded         in FastAPI, Flask and Django; a handler's reply; the cost of tracing
  formats [NAME]   what Redis spends, beside 0.1.0: {parts}
  operating        the console and the commands, with a million events stored
  soak             memory under a steady mixed load

With a single name, `wide` and `formats` also print what --commands does.
"""

import argparse
import re
import sys
from pathlib import Path

from tests.benchmarks import backlog, embedded, formats, head_to_head, operating, soak, wide
from tests.benchmarks.goals import usual_scenarios
from tests.benchmarks.load import BenchmarkFailed
from tests.benchmarks.measure import settings
from tests.benchmarks.peer_stacks import STACKS
from tests.benchmarks.profiles import PROFILES
from tests.benchmarks.scenarios import SCENARIOS


def among(choices):
    def parse(text):
        for name in set(names := text.split(",")) - set(choices):
            raise argparse.ArgumentTypeError(f"no {name!r}; there are: {' '.join(choices)}")
        return names

    return parse


def positive(kind):
    def number(text):
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError("it must be above 0")
        return kind(text)

    return number


def tuning(text):
    if not re.fullmatch(r"(plain|auto|bulk):[1-9]\d*((,(plain|auto):[1-9]\d*){2})?", text):
        raise argparse.ArgumentTypeError("give it as a run printed it, like bulk:4,plain:1,plain:4")
    return dict(zip(("ingress", "backlog", "live"), text.split(","), strict=False))


def main():
    usual = usual_scenarios("local")
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__.format(
            scenarios=" ".join(usual),
            others=" ".join(name for name in SCENARIOS if name not in usual),
            groups=" ".join(wide.GROUPS),
            parts=" ".join(formats.NAMES),
        ),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME")
    add("--rounds", type=positive(int), default=3, help="for each median (default: 3)")
    add("--minutes", type=float, default=10, help="of soak (default: 10)")
    add("--scale", type=positive(float), default=1, help="multiplies every size and time")
    add("--commands", action="store_true", help="print Redis's busiest commands in each step")
    add("--quick", action="store_true", help="tiny sizes, one round: shows only that it all works")
    add = parser.add_argument_group("beside its peers").add_argument
    for flag, choices, default in (
        ("--profiles", PROFILES, "local"),
        ("--stacks", STACKS, "hookgate,bullmq,celery,0.1.0"),
    ):
        help = f"any of {','.join(choices)} (default: {default})"
        add(flag, type=among(choices), default=default, help=help)
    add("--seconds", type=positive(float), default=2, help="for each measurement (default: 2)")
    add("--tuning", type=tuning, help="BullMQ's, as an earlier run printed it: skips its trial")
    add("--rewrites", action="store_true", help="let Redis rewrite its append-only file meanwhile")
    add("--json", type=Path, metavar="FILE", help="write the tables and every round's figures here")
    add("--chart", type=Path, metavar="FILE", help="write an SVG chart here")
    options = parser.parse_intermixed_args()
    if options.quick:
        options.scale, options.rounds = 0.03, 1
    settings.scale, settings.seconds = options.scale, options.seconds * options.scale
    settings.profile = options.commands

    def known(names, choices):
        for name in set(names) - set(choices):
            parser.error(f"no {name!r}; there are: {' '.join(choices)}")
        return names

    match options.names:
        case ["backlog"]:
            backlog.run(options.rounds)
        case ["embedded"]:
            embedded.run(options.rounds)
        case ["formats", *names]:
            settings.profile |= len(names) == 1
            formats.run(known(names, formats.NAMES) or formats.NAMES, options.rounds)
        case ["operating"]:
            operating.run(round(1_000_000 * options.scale))
        case ["soak"]:
            soak.run(options.minutes * options.scale)
        case ["wide", *names]:
            settings.profile |= len(names) == 1
            wide.run(known(names, wide.GROUPS))
        case names:
            head_to_head.run(known(names, SCENARIOS), options)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkFailed as error:
        sys.exit(f"The benchmark failed: {error}")
