"""The long chaos run: python -m tests.chaos --deliveries 200000 --faults 100"""

import io
import math
import random
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import click

from tests.chaos.faults import LANES
from tests.chaos.rig import Rig
from tests.chaos.run import run, schedule


@click.command(context_settings={"show_default": True})
@click.option("--deliveries", type=click.IntRange(1), default=200_000, help="At least, in all.")
@click.option("--faults", type=click.IntRange(1), default=100, help="In all.")
@click.option("--seed", type=int, default=lambda: random.randrange(10**6), show_default="random")
@click.option("--rate", type=click.IntRange(1), default=700, help="Deliveries a second.")
@click.option("--topology", "topologies", type=click.Choice(LANES), multiple=True, default=[*LANES])
def main(deliveries, faults, seed, rate, topologies):
    """Send deliveries while killing things, and check each ID. Exits with 1 if any check fails."""
    print(f"seed {seed}", flush=True)
    deliveries, faults = (math.ceil(total / len(topologies)) for total in (deliveries, faults))
    passed = True
    for topology in topologies:
        directory = Path(tempfile.mkdtemp(prefix=f"hookgate-chaos-{topology}-"))
        lanes = schedule(topology, seed, faults, deliveries / rate)
        with redirect_stdout(io.StringIO()), Rig(directory, topology) as rig:
            rig.start()
            report = run(rig, seed, deliveries, rate, lanes)
        print(report, flush=True)
        if report.passed:
            shutil.rmtree(directory)
        else:
            print(f"  logs and data: {directory}")
        passed &= report.passed
    print("passed" if passed else "FAILED")
    sys.exit(not passed)


main()
