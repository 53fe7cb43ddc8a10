"""The hook's memory and stacks do not get in a healthy program's way."""

import os

import pytest

from harness import output_of, run
from harness.sandbox import UNPRIVILEGED


@pytest.fixture(scope="session")
def footprint(compiler):
    return compiler.build("hook/footprint.c")


def test_all_that_the_map_calls_readable_is(inquest, footprint):
    assert run(inquest.preload(footprint, "read_memory")).status == 0


def test_address_space_for_each_thread(inquest, footprint):
    argv = [footprint, "address_space", 2000]
    extra_kib = int(output_of(inquest.preload(*argv))) - int(output_of(argv))
    assert 0 < extra_kib / 2000 < 100


@pytest.mark.parametrize("scenario", ["lock", "lock_with_threads"])
def test_mlockall_fits_exactly_where_it_would(public_inquest, footprint, scenario):
    size_kib = int(output_of([footprint, scenario]).split()[0])
    for limit, expected in (size_kib + 16, ["0", "1"]), (size_kib - 200, ["-1", "0"]):
        argv = [footprint, scenario, limit]
        assert output_of(argv, **UNPRIVILEGED).split() == expected
        assert output_of(public_inquest.preload(*argv), **UNPRIVILEGED).split() == expected


@pytest.mark.skipif(os.getuid() != 0, reason="only root may lock memory past its limit")
def test_mlockall_with_no_limit(inquest, footprint):
    assert output_of(inquest.preload(footprint, "lock", 1)).split() == ["0", "1"]


@pytest.mark.parametrize("limit", [[], ["prlimit", f"--as={1 << 30}"]], ids=["free", "rationed"])
@pytest.mark.parametrize("scenario", ["handlers", "handlers_at_once", "handlers_on_coroutine"])
def test_a_handler_runs_on_the_stack_that_it_would_have(inquest, footprint, scenario, limit):
    hooked = output_of([*limit, *inquest.preload(footprint, scenario)])
    assert hooked == output_of([footprint, scenario])
    assert set(hooked.splitlines()) == {"on the same stack: 1"}


@pytest.mark.parametrize("cc", ["gcc", "clang"], ids=["shared", "static"])
def test_a_leak_checker_sees_a_threads_argument(inquest, compiler, cc):
    argv = [compiler.build("hook/footprint.c", "-fsanitize=address", cc=cc), "thread_arguments"]
    for outcome in run(argv), run(inquest.preload(*argv)):
        assert (outcome.status, outcome.stderr) == (0, "")
