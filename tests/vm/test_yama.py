"""Under Yama's ptrace_scope 1, a user may trace only their own descendants."""

from service import assert_full_crash_report


def test_crash_needs_no_right_to_trace(service):
    assert_full_crash_report(service("threads=2").crash(), threads=2)
