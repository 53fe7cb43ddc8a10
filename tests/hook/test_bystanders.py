"""Healthy programs that the hook's own bookkeeping could kill or hang."""

import pytest

from harness import run


def assert_survives(argv):
    outcome = run(argv)
    assert (outcome.status, outcome.stdout) == (0, "survived\n")


@pytest.mark.parametrize("scenario", ["ignored_signal_in_handler", "repaired_fault_in_handler"])
def test_handlers(inquest, compiler, scenario):
    program = compiler.build("hook/bystander.c")
    assert_survives([program, scenario])
    assert_survives(inquest.preload(program, scenario))


def test_variadic_calls_pass_every_word_on_and_write_none(inquest, compiler):
    program = compiler.build("hook/variadic.c", "-O1")
    assert_survives([program])
    assert_survives(inquest.preload(program))
    assert_survives(inquest.wrap(program, track_allocations="yes"))


def test_ids_can_change_after_a_dump_and_the_crash_of_a_vfork_child(inquest, compiler):
    """glibc tells the other threads with the signal that the hook stops them with."""
    assert_survives(inquest.wrap(compiler.build("hook/bystander.c"), "ids_change_after_child_crash",
                                 dump_signal="USR2", output_to="/dev/null"))


def test_a_library_that_is_not_at_the_address_it_asked_for(inquest, compiler):
    """Its load bias is not where its ELF header is, and nothing is mapped there."""
    libraries = [compiler.build_library("plugin.c", "-Wl,-Ttext-segment=0x400000000", f"-D{name}")
                 for name in ("FIRST", "SECOND")]
    program = compiler.build("hook/bystander.c", "-Wl,--no-as-needed", *libraries)
    assert_survives([program, "deep_binding"])
    assert_survives(inquest.preload(program, "deep_binding"))
