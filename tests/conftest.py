"""Fixtures for tests that crash real processes. The parts that they join are in harness/."""

import contextlib
import os
import resource
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import ROOT, Compiler, Inquest, Sandbox, run  # noqa: E402
from harness.arm64_skips import reason_to_skip  # noqa: E402
from harness.living import Living  # noqa: E402
from harness.private_host import PrivateHost, why_unavailable  # noqa: E402
from harness.workshop import Workshop  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--build", default=ROOT / "build", help="the build to test")
    parser.addoption("--sanitized-build", help="a second build, for tests marked `sanitized`")


def pytest_configure(config):
    # Our children inherit these. A shell ignores both signals in what it runs in the background.
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.umask(0o022)

    if not hasattr(config, "workerinput"):
        directory = tempfile.mkdtemp(prefix="inquest-tests-")
        os.chmod(directory, 0o755)
        os.environ["INQUEST_TESTS_SHARED"] = directory
        config.add_cleanup(lambda: shutil.rmtree(directory))


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := reason_to_skip(item.name):
            item.add_marker(pytest.mark.skip(reason=reason))


def pytest_generate_tests(metafunc):
    marked = metafunc.definition.get_closest_marker("sanitized")
    if marked and metafunc.config.getoption("--sanitized-build"):
        builds = ["--build", "--sanitized-build"]
        metafunc.parametrize("inquest", builds, ids=["plain", "sanitized"], indirect=True)


@pytest.fixture
def inquest(request):
    """The build under test."""
    return Inquest(request.config.getoption(getattr(request, "param", "--build")))


@pytest.fixture(scope="session")
def shared_directory():
    """One directory for all xdist workers. Any user can read it, unlike tmp_path."""
    return Path(os.environ["INQUEST_TESTS_SHARED"]).resolve()


@pytest.fixture
def public_inquest(inquest, shared_directory):
    """A copy of the build that an unprivileged user can run."""
    with tempfile.TemporaryDirectory(dir=shared_directory) as prefix:
        yield inquest.copy_to(Path(prefix))


@pytest.fixture(scope="session")
def compiler(shared_directory):
    return Compiler(shared_directory)


@pytest.fixture(scope="session")
def crasher(compiler):
    return compiler.build("crasher/*.c")


@pytest.fixture
def crash(inquest, crasher):
    """crash("on_thread", "null_write", limit=8) runs those steps, by default for a JSON report."""
    def run_steps(*steps, **options):
        return run(inquest.wrap(crasher, *steps, **{"format": "json", **options}))
    return run_steps


@pytest.fixture
def workshop(inquest, tmp_path):
    return Workshop(inquest, tmp_path)


@pytest.fixture(scope="session")
def sandbox(shared_directory):
    sandbox = Sandbox(shared_directory)
    if reason := sandbox.why_unavailable():
        pytest.skip(f"bwrap needs unprivileged user namespaces: {reason}")
    return sandbox


@pytest.fixture(scope="session")
def without_ptrace(compiler):
    """The start of a command line under which `inquest dump` must signal the hook."""
    return [compiler.build("without_ptrace.c")]


@pytest.fixture
def living(inquest, compiler, without_ptrace):
    """living("deadlock", dump="no") starts living.c with those steps, and waits until it rests."""
    with contextlib.ExitStack() as stack:
        def start(*steps, program=None, hook=inquest, asked=False, through=(), user={}, rests=True,
                  **options):
            argv = [program or compiler.build("living.c"), *steps]
            argv = hook.wrap(*argv, **options) if hook else argv
            process = stack.enter_context(Living(hook or inquest, [*through, *argv], timeout=120,
                                                 asker=without_ptrace if asked else (), **user))
            process.wait_for_output()
            if rests:
                process.wait_for_states("SZ")
            return process
        yield start


@pytest.fixture
def slow_backtracer(inquest, tmp_path):
    """It holds the process stopped until the file `go` is there."""
    script = tmp_path / "slow"
    script.write_text(f"#!/bin/sh\n: >{tmp_path}/started\n"
                      f"until [ -e {tmp_path}/go ]; do /bin/sleep 0.01; done\n"
                      f'exec {inquest.backtracer} "$@"\n')
    script.chmod(0o755)
    return script


@pytest.fixture(scope="session")
def unpacked_servers(pytestconfig):
    directory = Path(pytestconfig.getoption("--build")).resolve() / "servers"
    if reason := why_unavailable(directory):
        pytest.skip(reason)
    return directory


@pytest.fixture
def stock(unpacked_servers, public_inquest):
    """stock(Redis, hooked=False) starts that server on a host of its own."""
    with contextlib.ExitStack() as stack:
        def start(kind, hooked=True):
            host = stack.enter_context(PrivateHost(unpacked_servers, public_inquest))
            server = stack.enter_context(kind(host, hooked))
            server.start()
            return server
        yield start
