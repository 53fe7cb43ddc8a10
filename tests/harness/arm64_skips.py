"""The tests that do not apply to arm64, and those that qemu-user or the guest cannot run.

Each reason has the patterns that find its tests by name. docs/internals/testing.md has a summary.
"""

import re

from . import machine

NOT_ON_ARM64 = {
    "no integer division faults on arm64": [
        r"test_fault\[divide", r"test_kinds\[(divide|byte_)", r"only_writing\[divide"],
    "it needs an x86-64 instruction": [
        r"test_kinds\[(misaligned|halt|read_msr)", "test_garbage_frame_pointers"],
    "on arm64 the program's own pause() is a ppoll": [r"test_an_inherited_filter\[ppoll"],
    "on arm64 a capture loads no libunwind": ["test_without_libunwind", "a_lack_of_descriptors"],
    "on arm64 a signal loses the mutex of a timed wait": [r"timed_wait_is_no_deadlock\[asked"],
    "arm64 differs, and test_arm64.py has the case": [
        r"test_kinds\[(builtin_trap|wild_call|overrun)", r"no_destination\[return_through-six"],
}

NOT_EMULATED = {
    "qemu-user does not let a program set a seccomp filter": [
        r"test_fault\[refused_syscall", "test_a_refused_system_call", "rule_without_proc"],
    "qemu leaves the syndrome out of a signal frame": [
        r"test_kinds\[(null_read|null_write|read_only)-", "test_the_access_and"],
    "qemu gives 0 for a fault address that the host cannot have": [
        r"test_kinds\[wild_", r"in_the_cause\[wild", r"no_destination\[write_through-(eight|key)"],
    "it hangs under qemu, which takes SIGSEGV for itself": ["test_a_sent_signal_can_be_collected"],
    "qemu has no memory map to give once the main thread has exited": ["after_the_main_thread"],
    "emulated threads are too slow for the hook's timeouts": ["test_a_thousand_threads"],
    "qemu's memory map does not name the heap": ["test_registers_say_where", "heap_does_not_place"],
    "it needs a live process or the failing backtracer, which are tested natively": [
        "test_the_registers_of_a_", "test_the_daemon_and", "step_that_is_abandoned"],
    "qemu writes a core file of its own making": ["test_core_dump", "test_a_core_"],
    "qemu 7.2 has no vDSO": ["test_fault_in_the_vdso"],
    "it needs Rust or a shell for arm64": ["rust", "test_a_sender_is_named", "across_exec"],
}

NOT_IN_GUEST = {
    "the arm64 guest has only gcc and g++, and no runtime but Python": [
        "(?<!t)rust", "musl", "clang", "fortran", "valgrind", r"sleeps_on\[(perl|php)",
        "test_a_leak_checker", "test_pkg_config"],
    "the guest has only what is installed, and the examples are not": ["test_example_of"],
    "without close(), each crash waits out the guest's long deadline": [r"one_call\[close\]"],
    "it takes too long under emulation": [
        "test_thousand_dumps", "test_captures_agree", "test_every_capture_is", "test_200_crashes",
        r"(towards_a_timeout|command_is_killed|the_main_thread)\[(select|nanosleep)",
        "several_regions", "leaks regions", "test_a_thousand_threads", "test_of_100000",
        "test_overwritten_size", "test_random_damage", r"test_limits\[", "threads_that_come_and_go",
        "test_exec_during_dumps", "keeps_napping", "of_a_million", "test_python_while",
        "test_endless_recursion"],
}

NOT_WITH_LARGE_PAGES = {
    "with 64 KiB pages, qemu's memory map lacks the main stack, data and the signal trampoline": [
        r"test_kinds\[overflow-", r"test_endless_recursion.*-main", "test_an_exception_agrees",
        "through_a_signal_frame", r"callback\[in_signal_handler", "test_a_handler_that_gives_up",
        "test_a_handler_that_aborts", "terminate_in_catch", "test_a_message_that_what",
        "nameless_caller_of_terminate", r"under_the_programs_own_handler\[\w+-abort"],
    "with 64 KiB pages, the loader under qemu cannot open a second preload": [
        "chains_handlers", "has_its_own_raise"],
    "with 64 KiB pages, qemu cannot map a short file as Linux does": [
        "truncated_file", "closed_file", "after-a-call", "constructor_of_a_linked_library"],
}


def reason_to_skip(name):
    reasons = {**(NOT_ON_ARM64 if machine.CPU == "aarch64" else {}),
               **(NOT_IN_GUEST if machine.CPU == "aarch64" and machine.IN_GUEST else {}),
               **(NOT_EMULATED if machine.EMULATED else {}),
               **(NOT_WITH_LARGE_PAGES if machine.EMULATED == "large-pages" else {})}
    return next((reason for reason, patterns in reasons.items()
                 if re.search("|".join(patterns), name)), None)
