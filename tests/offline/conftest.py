import json
import subprocess

import pytest


@pytest.fixture(scope="session")
def whyidle(build):
    def run(*arguments, **options):
        command = [build / "bin" / "whyidle", *arguments]
        return subprocess.run(
            command, capture_output=True, encoding="utf-8", timeout=120, check=False, **options
        )

    return run


@pytest.fixture(scope="session")
def analyze(whyidle):
    """The JSON report of the given paths."""

    def run(*arguments):
        result = whyidle("analyze", *arguments, "--json", "-")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run
