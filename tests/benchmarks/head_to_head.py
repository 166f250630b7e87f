"""hookgate beside its peers and its last release: runs the rounds, and prints what they found."""

import json
import time
from collections import defaultdict
from functools import partial
from math import floor
from statistics import median

from tests.benchmarks import report
from tests.benchmarks.goals import ROWS, judge, usual_scenarios
from tests.benchmarks.measure import say, settings
from tests.benchmarks.peer_stacks import STACKS
from tests.benchmarks.profiles import PROFILES
from tests.benchmarks.scenarios import SCENARIOS
from tests.benchmarks.tuning import tune

# Whether a rewrite fell within so short a measurement would be luck. Leaving them out helps the
# peers most, as they write the most.
NO_REWRITES = "--auto-aof-rewrite-percentage", 0
PROCESSES = "ingress", "worker", "Redis", "replica", "relay", "generator"


def run(names, options):
    found = {"machine": report.machine(peers=True), "seconds": settings.seconds, "profiles": {}}
    for profile in options.profiles:
        result = found["profiles"][profile] = measure(profile, names, options)
        show(profile, result)
        if options.json:  # now, so that a later profile's failure loses nothing
            options.json.write_text(json.dumps(found, indent=1, ensure_ascii=False) + "\n")
    print(f"Medians of {options.rounds}.", found["machine"])
    if options.chart:
        options.chart.write_text(report.chart(panels(found["profiles"])))


def measure(profile, names, options):
    began, plan = time.monotonic(), defaultdict(lambda: defaultdict(list))
    for name in dict.fromkeys(names or usual_scenarios(profile)):
        function, contenders = SCENARIOS[name]
        for contender in contenders:
            if contender in options.stacks:
                plan[function][contender].append(name)

    def fresh(contender):
        return STACKS[contender].fresh(profile, *(() if options.rewrites else NO_REWRITES))

    tuning, trials = {}, {}
    if for_bullmq := {name for wanted in plan.values() for name in wanted.get("bullmq", ())}:
        tuning, has_worker = options.tuning, bool(for_bullmq - {"ingress", "large"})
        if not tuning or (has_worker and "live" not in tuning):
            with fresh("bullmq") as stack:
                tuning, trials = tune(stack, worker=has_worker)

    runs = defaultdict(partial(defaultdict, list))
    for round in range(options.rounds):
        for function, wanted in plan.items():
            for contender in list(wanted)[:: -1 if round % 2 else 1]:
                with fresh(contender) as stack:
                    if contender == "bullmq":
                        stack.tuning = tuning
                    for name, figures in function(stack, wanted[contender]):
                        if name in wanted[contender]:
                            runs[name][contender].append(figures)
                            where = f"{profile} {round + 1}/{options.rounds}"
                            when = f"{time.monotonic() - began:.0f} s"
                            say(f"{where}, {when}, {name}, {contender}: {brief(figures)}")
    rows = []
    for row in ROWS:
        if row.scenario in runs:
            medians = {name: middle(each)[row.figure] for name, each in runs[row.scenario].items()}
            rows.append({"title": row.title, "medians": medians} | judge(row, profile, medians))
    return {"rows": rows, "tuning": tuning, "trials": trials, "runs": runs}


def brief(figures):
    return report.inline({name: value for name, value in figures.items() if "cpu" not in name})


def middle(rounds):
    return {name: median(figures[name] for figures in rounds) for name in rounds[0]}


def show(profile, result):
    print(f"### {profile}: {PROFILES[profile]}\n")
    shown = [name for name in STACKS if any(name in row["medians"] for row in result["rows"])]
    report.table(
        ["", *(STACKS[name].label for name in shown), "Times better", "Goal", ""],
        [[row["title"], *map(row["medians"].get, shown), *verdict(row)] for row in result["rows"]],
    )
    cpu = {
        (name, contender): [middle(rounds).get(f"{process} µs") for process in PROCESSES]
        for name in SCENARIOS
        for contender, rounds in result["runs"].get(name, {}).items()
    }
    report.table(
        ["CPU for each event, µs", "", *PROCESSES],
        [[name, STACKS[stack].label, *spent] for (name, stack), spent in cpu.items() if any(spent)],
    )
    if tuning := result["tuning"]:
        how = "the best in its trial" if result["trials"] else "as given"
        values, parts = ",".join(tuning.values()), ", ".join(tuning)
        print(f"BullMQ ran with `--tuning {values}` ({parts}), {how}.\n")


def verdict(row):
    # Rounded down, so that a miss never looks like its goal.
    ratios = (f"{floor(ratio * 100) / 100:.2f}x {peer}" for peer, ratio in row["ratios"].items())
    met = {True: "met", False: "**missed**", None: "not run"}[row["met"]]
    return ", ".join(ratios), row["goal"], row["goal"] and met


def panels(results):
    """Each figure's profiles follow one another, so that two of them stand side by side."""
    return {
        f"{row.title}, {profile}" + " (less is better)" * (row.figure != "rate"): {
            STACKS[name].label: value for name, value in found["medians"].items() if name != "limit"
        }
        for row in ROWS
        for profile, result in results.items()
        for found in result["rows"]
        if row.charted and row.goal(profile) and found["title"] == row.title
    }
