import os

import pytest

from tests.benchmarks.posts import EXAMPLES


@pytest.fixture
def node_modules():
    if not EXAMPLES.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "tests/node_modules is not installed"
        )
