"""The vendors' packages, imported only by the tests that use them, as each worker collects all."""

import re
import sys
from functools import cache, partial
from importlib import import_module
from importlib.abc import Loader
from importlib.machinery import PathFinder
from unittest.mock import patch


def of(path):
    module, _, name = path.partition(":")
    return getattr(import_module(module), name)


@cache
def alone(path):
    """From a generated package, without the `__init__.py` files that import thousands of models."""
    top = path.partition(".")[0]
    if top in sys.modules:
        return of(path)
    try:
        with patch.object(sys, "meta_path", [_LazyPackages(top), *sys.meta_path]):
            return of(path)
    finally:  # so that another test can import all of it
        for name in [name for name in sys.modules if name.partition(".")[0] == top]:
            del sys.modules[name]


class _LazyPackages(Loader):
    def __init__(self, top):
        self._top = top

    def find_spec(self, name, folders, target=None):
        if name.partition(".")[0] != self._top or "._" in name:
            return None
        spec = PathFinder.find_spec(name, folders)
        if spec and spec.submodule_search_locations:
            spec.loader = self
        return spec

    def exec_module(self, module):
        module.__getattr__ = partial(_model, module.__name__)


def _model(package, name):
    """Generators put a class such as WebhookEvent in a file such as webhook_event.py."""
    if not name[0].isupper():
        raise AttributeError(name)
    return of(f"{package}.{re.sub(r'(?<!^)(?=[A-Z])', '_', name).lower()}:{name}")
