"""Programs that handle, ignore or block signals. Each also runs without the hook, to compare."""

import os
import shutil
from signal import SIGABRT, SIGBUS, SIGSEGV, SIGTRAP

import pytest

from harness import Process, marker, run

ANY_THREAD = pytest.mark.parametrize("place", [[], ["on_thread"]], ids=["main", "thread"])


@pytest.fixture
def compare(crash, crasher):
    """As `crash`, having checked that the status and stdout are those of a run with no hook."""
    def run_both(*steps, **options):
        bare, hooked = run([crasher, *steps]), crash(*steps, **options)
        assert (hooked.status, hooked.stdout) == (bare.status, bare.stdout)
        return hooked
    return run_both


def assert_unharmed(outcome):
    assert (outcome.status, outcome.stderr) == (0, "")
    assert outcome.stdout.endswith("survived\n")


def assert_shows_null_write(outcome):
    report = outcome.died_of(SIGSEGV)
    assert (report.signal.code, report.signal.address) == ("SEGV_MAPERR", "0x10")
    assert report.crashed.frames[0].place == marker("null_write")
    return report


@ANY_THREAD
@pytest.mark.parametrize("steps", [
    "after_repaired_fault",
    f"after_escaping={SIGSEGV} null_write",
    f"after_escaping={SIGABRT} call_abort",
    f"with_returning_handler={SIGABRT} after_raising={SIGABRT} after_raising={SIGABRT}",
    f"with_returning_handler={SIGTRAP} after_raising={SIGTRAP}",
    f"after_ignoring={SIGSEGV} after_raising={SIGSEGV}",
    f"after_blocking_everything after_raising={SIGBUS}",
    "on_c11_thread",
    "after_jumping_out_of_a_block after_repaired_fault",
    "after_repaired_fault after_jumping_out_of_a_block after_repaired_fault",
])
def test_a_signal_that_is_dealt_with_gets_no_report(compare, place, steps):
    assert_unharmed(compare(*place, *steps.split()))


@ANY_THREAD
@pytest.mark.parametrize("handler", [
    *(f"{kind}={end}" for kind in ("with_logging_handler", "with_nested_logging_handler")
      for end in ("raise", "kill", "return")),
    f"with_one_shot_handler={SIGSEGV}",
])
def test_a_handler_that_gives_up_leaves_the_first_fault(compare, place, handler):
    outcome = compare(handler, *place, "null_write")
    report = assert_shows_null_write(outcome)
    assert outcome.stdout == "handler ran\n"
    assert (report.crashed.tid == outcome.pid) == (not place)


def test_a_handler_that_aborts(compare):
    report = compare("with_logging_handler=abort", "null_write").died_of(SIGABRT)
    assert report.crashed.passes_through("log_and_give_up", "null_write", "main")
    assert "SIGSEGV at address 0x10" in report.notes_with("program-handler")[0]


def test_a_handler_that_exits_keeps_its_status(compare):
    outcome = compare("with_logging_handler=exit", "null_write")
    assert (outcome.status, outcome.stderr) == (3, "")


@ANY_THREAD
@pytest.mark.parametrize("handler", ["with_returning_handler", "with_one_shot_handler"])
def test_a_handler_that_returns_into_abort(compare, place, handler):
    outcome = compare(f"{handler}={SIGABRT}", *place, "call_abort")
    assert "call_abort" in outcome.died_of(SIGABRT).crashed.functions
    assert outcome.stdout == "handler ran\n"


def test_a_handler_returns_into_abort_where_a_library_has_its_own_raise(inquest, compiler, crasher):
    preloads = f"LD_PRELOAD={inquest.hook}:{compiler.build_library('hook/own_raise.c')}"
    outcome = run(inquest.preload("env", preloads, crasher, f"with_returning_handler={SIGABRT}",
                                  "call_abort"))
    assert "call_abort" in outcome.died_of(SIGABRT).crashed.functions


@pytest.mark.parametrize("steps", [
    "after_resetting_signals",
    "after_repaired_fault",
    f"after_escaping={SIGSEGV} inlined_write",
    "after_blocking_everything",
    "after_blocking_everything on_thread",
    "after_blocking_everything on_c11_thread",
])
def test_the_hook_is_still_there(compare, steps):
    assert_shows_null_write(compare(*steps.split(), "null_write"))


def test_a_blocked_fault_bypasses_the_handler(compare):
    outcome = compare("with_logging_handler=exit", "after_blocking_everything", "null_write")
    assert_shows_null_write(outcome)


def test_unblock_no_leaves_a_blocked_fault_silent(compare):
    outcome = compare("after_blocking_everything", "null_write", unblock="no")
    assert (outcome.status, outcome.stderr) == (-SIGSEGV, "")


def test_an_ignored_signal_stays_ignored_across_exec(inquest, crasher):
    shell = ["sh", "-c", 'trap "" SEGV; exec "$@"', "sh"]
    assert_unharmed(run(inquest.wrap(*shell, crasher, f"after_raising={SIGSEGV}")))


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("step", ["collect_pending", "collect_by_waiting"])
def test_a_sent_signal_can_be_collected(inquest, crasher, step, workers):
    steps = ["after_blocking_everything", f"with_workers={workers}", f"{step}={SIGSEGV}"]
    with Process(inquest.wrap(crasher, *steps)) as process:
        process.wait_for_output()
        process.send(SIGSEGV)
        outcome = process.finish()
    assert_unharmed(outcome)
    assert f"signal {SIGSEGV} from {os.getpid()}\n" in outcome.stdout


def test_overflow_on_a_c11_thread(compare):
    report = compare("on_c11_thread", "overflow_stack").died_of(SIGSEGV)
    assert "c11_thread_main" in report.crashed.functions


@ANY_THREAD
@pytest.mark.parametrize("flavour", ["plain", "nested"])
def test_a_handler_has_its_own_stack_mask_and_frame(compare, place, flavour):
    outcome = compare(*place, f"after_describing_a_handler={flavour}")
    assert_unharmed(outcome)
    assert "on the same stack, info on the same, context on the same;" in outcome.stdout
    assert "\n79.5\n" in outcome.stdout


def test_an_alternate_stack_that_no_handler_asks_for_is_left_alone(compare):
    assert_unharmed(compare("after_a_fault_beside_an_idle_stack"))


@pytest.mark.parametrize("order", [1, -1], ids=["hook-first", "hook-last"])
@pytest.mark.parametrize("count, then", [(1, "nothing is chained"), (2, "second handler")])
def test_beside_a_library_that_chains_handlers(inquest, compiler, crasher, tmp_path, order, count,
                                               then):
    library = shutil.copy(compiler.build_library("hook/chaining.c"), tmp_path / "libjsig.so")
    preloads = [str(inquest.hook), str(library)][::order]
    outcome = run(inquest.preload("env", f"LD_PRELOAD={':'.join(preloads)}", crasher,
                                  f"with_chained_handlers={count}", "null_write"))
    assert outcome.stdout == f"first handler\n{then}\n"
    assert outcome.died_of(SIGABRT).crashed.passes_through("chain_then_abort", "null_write")
