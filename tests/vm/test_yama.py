"""Under Yama's ptrace_scope 1, a user may trace only their own descendants."""

from harness import run
from service import AS_NOBODY, assert_every_stack, assert_full_crash_report


def test_crash_needs_no_right_to_trace(service):
    assert_full_crash_report(service("threads=2").crash(), threads=2)


def test_own_user_may_not_trace(service):
    """What the tests of a signalled process rest on."""
    outcome = run([*AS_NOBODY, "strace", "--attach", service().pid])
    assert outcome.status == 1 and "Operation not permitted" in outcome.stderr


def test_dump_by_own_user_wakes_no_sleeper(service):
    process = service("threads=2")
    for _ in range(3):
        assert_every_stack(process.dump(through=AS_NOBODY), threads=2)
    process.end_unharmed()
