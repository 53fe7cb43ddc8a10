"""These tests run as root in a guest, and change its kernel's settings."""

import contextlib
from pathlib import Path

import pytest

pytest.register_assert_rewrite("service", "unit")

from cgroup import Cgroup  # noqa: E402
from harness.machine import IN_GUEST  # noqa: E402
from service import AS_NOBODY, PROGRAM, Service  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def guest():
    if not IN_GUEST:
        pytest.skip("it changes the kernel's settings, so only `make test-vm` runs it")
    Path("/proc/sys/kernel/yama/ptrace_scope").write_text("1")
    Path("/sys/kernel/mm/transparent_hugepage/enabled").write_text("always")


@pytest.fixture
def cgroup():
    with Cgroup() as group:
        yield group


@pytest.fixture
def service(inquest):
    """service("threads=2") starts idle_service.c as nobody, and waits until it rests."""
    with contextlib.ExitStack() as stack:
        def start(*steps, through=()):
            argv = [*through, *AS_NOBODY, *inquest.preload(PROGRAM, *steps)]
            process = stack.enter_context(Service(inquest, argv, timeout=300))
            process.wait_for_output()
            process.wait_for_states("S")
            return process
        yield start
