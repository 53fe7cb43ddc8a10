"""The hook leaves a program's stacks and files alone."""

from signal import SIGSEGV

import pytest

from harness import Report


@pytest.mark.parametrize("place", [[], ["with_workers=2", "on_thread"]], ids=["main", "thread"])
def test_a_large_handler_has_the_use_of_its_thread_s_stack(crash, place):
    report = crash(*place, "with_large_handler", "null_write").died_of(SIGSEGV)
    assert report.crashed.functions[0] == "null_write"


def test_a_data_file_that_took_the_number_of_stderr_is_not_written_to(crash, tmp_path):
    (data := tmp_path / "data.db").write_text("precious")
    assert crash(f"with_stderr_reused_for={data}", "null_write").status == -SIGSEGV
    assert data.read_text() == "precious"


def test_a_log_that_stderr_was_moved_to_gets_the_report(crash, tmp_path):
    (log := tmp_path / "log").touch()
    assert crash(f"with_stderr_moved_to={log}", "null_write").status == -SIGSEGV
    assert Report.only_one_in(log.read_text()).crashed.functions[0] == "null_write"
