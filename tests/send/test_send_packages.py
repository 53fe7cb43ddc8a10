"""`inquest send` where it is packaged."""

import shutil

from harness import run
from harness.packaging import make_package


def test_the_bundle_says_what_to_do(pytestconfig, shared_directory, tracker, tmp_path):
    tarball = make_package("bundle", pytestconfig.getoption("--build"), shared_directory / "bundle")
    shutil.unpack_archive(tarball, tmp_path)
    outcome = run([tmp_path / "inquest/bin/inquest", "send", tracker.sentry, tmp_path])
    assert outcome.status == 1 and "cannot load libcurl" in outcome.stderr
    assert "make deb" in outcome.stderr
