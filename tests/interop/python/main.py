"""Runs the named groups of scenarios with Hazelcast's Python client, for the driver."""

import sys
from pathlib import Path

import pytest

if __name__ == "__main__":
    here = Path(__file__).parent
    sys.exit(pytest.main([str(here / f"test_{group}.py") for group in sys.argv[1:]]))
