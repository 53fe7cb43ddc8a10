"""The drop-in of docs/deploying.md and the daemon's unit, as a user installs them."""

import re
from pathlib import Path
from signal import SIGABRT, SIGQUIT, SIGSEGV

import pytest

from harness import Report, output_of, wait_until
from manual import example
from service import assert_full_crash_report
from unit import Unit

SOCKET = Path("/run/inquest/socket")
COPIES = Path("/var/log/inquest")


def drop_in(*options):
    """Emulated code needs a longer deadline."""
    text, count = re.subn(r"INQUEST=.*", ",".join([r"\g<0>", "deadline=100s", *options]),
                          example("deploying.md", "ini"))
    assert count == 1
    return text


def filed_under(unit, *flags):
    output_of(["journalctl", "--sync"])
    return output_of(["journalctl", "--all", "--output=cat", f"--unit={unit}", *flags])


def assert_all_is_filed_under(unit):
    """Unit.journal() has what was written to the service's stream, whoever wrote it."""
    assert filed_under(unit.name, f"--identifier={unit.name}") == unit.journal()


def assert_whole_text_report(outcome, number, *functions):
    assert outcome.status == -number, outcome.stderr
    _, headline, *body, end = outcome.stderr.splitlines()
    assert headline.startswith(f"*** inquest: idle_service (pid {outcome.pid}) ")
    assert number.name in headline
    assert end.startswith("*** inquest: end of report ")
    own_functions = re.findall(r"^[ >] #\d+ +(\w+) +at \S*idle_service\.c:\d+", "\n".join(body),
                               re.MULTILINE)
    assert own_functions == [*functions, "idle"], outcome.stderr


def assert_null_write_in_text(outcome):
    assert_whole_text_report(outcome, SIGSEGV, "write_to_null", "serve", "main")
    assert "\nCause: null pointer dereference: `nowhere` is null in `*nowhere`" in outcome.stderr


def test_drop_in_leaves_what_show_reads(inquest, tmp_path):
    with Unit(inquest, "threads=1", settings=[], drop_in=drop_in()) as unit:
        assert_full_crash_report(unit.crash(), threads=1)
        (tmp_path / "log").write_text(filed_under(unit.name, "--output=json"))
    shown = output_of([inquest.command, "show", "--format=json", "--symbolicate=off",
                       tmp_path / "log"], timeout=300)
    assert Report.only_one_in(shown).process.pid == unit.pid


def test_drop_in_puts_the_report_in_the_journal(inquest):
    with Unit(inquest, "threads=1", settings=[], drop_in=drop_in("format=text")) as unit:
        assert_null_write_in_text(unit.crash())
        assert_all_is_filed_under(unit)


def test_drop_in_adds_quit(inquest):
    with Unit(inquest, "threads=1", settings=[], drop_in=drop_in("format=text")) as unit:
        assert_whole_text_report(unit.kill(SIGQUIT), SIGQUIT, "serve", "main")
        assert_all_is_filed_under(unit)


def test_watchdog_gets_a_report_of_every_thread(inquest):
    with Unit(inquest, "threads=1", settings=["WatchdogSec=20"],
              drop_in=drop_in("format=text")) as unit:
        assert_whole_text_report(unit.outcome(), SIGABRT, "serve", "main")
        assert_all_is_filed_under(unit)


@pytest.fixture(scope="module")
def daemon():
    """The unit is where `make install` put it."""
    output_of(["systemctl", "enable", "--now", "inquest"])
    wait_until(SOCKET.exists)
    yield
    output_of(["systemctl", "disable", "--now", "inquest"])
    assert output_of(["systemctl", "show", "--property=Result", "inquest"]) == "Result=success\n"
    assert not SOCKET.exists()


def client_of_daemon(inquest, *options, threads=1):
    """It has no room for a backtracer of its own."""
    return Unit(inquest, f"threads={threads}", settings=[f"TasksMax={threads + 1}"],
                drop_in=drop_in(f"socket={SOCKET}", "format=text", *options))


def copy_kept_of(pid):
    def text():
        return "".join(path.read_text() for path in COPIES.glob(f"inquest-*Z-{pid}-*.json"))
    wait_until(lambda: text().endswith("\n"))
    return Report.only_one_in(text())


def assert_daemon_has_only_its_own_line():
    assert filed_under("inquest", "_TRANSPORT=stdout") == f"inquest: serving on {SOCKET}\n"


def test_daemons_report_belongs_to_the_service(inquest, daemon):
    with client_of_daemon(inquest) as unit:
        assert_null_write_in_text(unit.crash())
        assert_all_is_filed_under(unit)
    assert copy_kept_of(unit.pid).crashed.functions[:3] == ["write_to_null", "serve", "main"]
    assert_daemon_has_only_its_own_line()


def test_daemons_json_is_one_entry_though_it_takes_many_writes(inquest, daemon):
    with client_of_daemon(inquest, "format=json", threads=8) as unit:
        outcome = unit.crash()
        assert_full_crash_report(outcome, threads=8)
        assert len(outcome.stderr) > 2 * 4096
        assert_all_is_filed_under(unit)
    assert copy_kept_of(unit.pid).fingerprint == outcome.report.fingerprint
    assert_daemon_has_only_its_own_line()
