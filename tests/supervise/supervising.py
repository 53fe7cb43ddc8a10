"""supervised.c under `inquest run --supervise`."""

from pathlib import Path

import pytest

BUILDS = {"dynamic": ([], None), "static": (["-static"], None),
          "static-pie": (["-static-pie"], None), "musl": (["-static"], "musl-gcc")}


@pytest.fixture
def program(compiler):
    def build(kind="static"):
        flags, cc = BUILDS[kind]
        return compiler.build("supervise/supervised.c", *flags, cc=cc)
    return build


@pytest.fixture
def supervised(inquest, program):
    """The command line for these steps."""
    def command(*steps, kind="static", **options):
        return inquest.wrap(program(kind), *steps, **{"supervise": "yes", "format": "json",
                                                      **options})
    return command


def status_of(pid, label):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(label + ":"))
