"""idle_service.c at rest, the two ways in which the command reaches it, and its true reports."""

from signal import SIGSEGV

from harness.elf import build_id, symbols
from harness.living import Living
from harness.sandbox import NOBODY

PROGRAM = "/usr/local/bin/idle_service"
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]

# The service runs as nobody. Yama lets root trace it, and leaves its own user only a signal.
REQUESTERS = {"traced": [], "asked": AS_NOBODY}


class Service(Living):
    def crash(self):
        self.child.stdin.write(b"!")
        self.child.stdin.flush()
        return self.finish()

    def end_unharmed(self):
        self.child.stdin.close()
        outcome = self.finish()
        assert (outcome.status, outcome.stdout, outcome.stderr) == (
            0, "ready\n0 interruptions\n", "")


def assert_every_stack(report, threads):
    assert not report.incomplete, report.notes
    assert len(report.threads_in("idle")) == threads
    assert report.threads_in("serve")[0].passes_through("serve", "main")


def assert_full_crash_report(outcome, threads):
    report = outcome.died_of(SIGSEGV)
    assert report.cause.kind == "null-dereference"
    assert report.crashed.functions[:3] == ["write_to_null", "serve", "main"]
    assert report.crashed.frames[0].line
    assert_every_stack(report, threads)


def assert_crash_is_placed(outcome):
    """The least that any report says, the hook's own line too: image, offset and build ID."""
    assert outcome.status == -SIGSEGV, outcome.stderr
    report = outcome.report
    assert (report.signal.number, report.signal.address) == (SIGSEGV, "0x0")
    assert report.notes or not report.incomplete
    frame = report.crashed.frames[0]
    assert frame.image is not None
    image = report.image_of(frame)
    assert (image.path, image.build_id) == (PROGRAM, build_id(PROGRAM))
    assert function_at(int(frame.offset, 16)) == "write_to_null"


def function_at(offset):
    functions = symbols(PROGRAM, kinds="tT")
    return max((name for name in functions if functions[name] <= offset), key=functions.get)
