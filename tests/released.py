"""The release that stored format 1, taken from git's history to run beside this one."""

import atexit
import io
import os
import shutil
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import pytest

from tests.harness import ROOT

COMMIT = "8f0ba33"


def _install(directory):
    """Unpacks it there, and returns the variables with which `hookgate` runs it."""
    command = ["git", "-C", ROOT, "archive", COMMIT]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"git's history has no {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(directory, filter="data")
    return {"PYTHONPATH": os.pathsep.join(str(directory / part) for part in ("gateway", "workers"))}


@cache
def installed():
    """The same variables, for one copy that lasts as long as this process."""
    directory = tempfile.mkdtemp(prefix="hookgate-released-")
    atexit.register(shutil.rmtree, directory)
    return _install(Path(directory))
