"""Starting more of our own processes."""

import sys


def python_module(module: str, *arguments: str) -> list[str]:
    # -P: a file in the working directory must not stand in for a library of the same name.
    return [sys.executable, "-P", "-m", module, *arguments]
