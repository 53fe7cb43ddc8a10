"""The harness gives each process a plain environment, so no proxy or real tracker is in it."""

import json
import os
from signal import SIGSEGV

import pytest
from mock_tracker import MockTracker

from harness import Inquest, run


@pytest.fixture
def tracker():
    with MockTracker() as server:
        yield server


@pytest.fixture(scope="session")
def real_report(pytestconfig, crasher):
    inquest = Inquest(pytestconfig.getoption("--build"))
    outcome = run(inquest.wrap(crasher, "with_workers=2", "null_write", format="json"))
    outcome.died_of(SIGSEGV)
    return json.loads(outcome.stderr)


class Spool:
    """A directory with copies of one real report, each with its own id."""

    def __init__(self, path, report):
        self.path, self.report, self.ids, self.files = path, report, [], []
        path.mkdir()

    def add(self, count=1, age=0, cut=None):
        """Returns the whole text of the last."""
        for _ in range(count):
            self.ids.append(f"{len(self.ids) + 1:032x}")
            self.files.append(self.path / f"inquest-20260101T000000.{len(self.ids):03}Z-1.json")
            text = json.dumps({**self.report, "id": self.ids[-1]}, separators=(",", ":")) + "\n"
            self.files[-1].write_text(text[:cut])
            if age:
                os.utime(self.files[-1], (self.files[-1].stat().st_mtime - age,) * 2)
        return text

    def marks(self):
        return sorted(path.name for path in self.path.glob(".inquest-send/*/*.*"))


@pytest.fixture
def spool(tmp_path, real_report):
    return Spool(tmp_path / "crashes", real_report)


@pytest.fixture
def send_line(inquest, spool):
    return lambda *flags: [inquest.command, "send", "--symbolicate=off", *flags, spool.path]


@pytest.fixture
def send(send_line):
    return lambda *flags, **env: run(send_line(*flags), env=env)
