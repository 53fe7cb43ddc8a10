"""The prompt, on a pseudo-terminal."""

import errno
import os
import re
import select
import termios
import time
import tty
from contextlib import ExitStack
from signal import SIGABRT, SIGKILL, SIGSEGV, SIGTERM

import pytest
import seccomp

from harness import Process, Report
from harness.process import TIMEOUT
from harness.sandbox import filter_step

OFFER = "Press Enter"
PROMPT = "(inquest) "
# A session leader gains a controlling terminal by opening one.
ON_TERMINAL = ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0']


class Screen:
    def __init__(self, master, slave):
        self.master, self.slave = master, slave
        self.unread = b""

    def until(self, text):
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], TIMEOUT)[0], self.unread
            self.unread += self.master.read(1 << 16)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode().replace("\r", "")

    def type(self, keys):
        self.master.write(keys.encode())

    def ask(self, line, until=PROMPT):
        """The answer, less the echo."""
        self.type(line + "\r")
        return self.until(until).partition("\n")[2]

    def enter(self):
        self.until(OFFER)
        self.ask("")

    def modes(self):
        return termios.tcgetattr(self.slave)


@pytest.fixture
def screen():
    master, slave = os.openpty()
    with open(master, "r+b", buffering=0) as master, open(slave):
        yield Screen(master, slave)


@pytest.fixture
def start(inquest, crasher, screen):
    with ExitStack() as stack:
        def start_steps(*steps, shell=(), env=None, **options):
            argv = inquest.wrap(crasher, *steps, **{"interactive": "yes", "color": "no", **options})
            return stack.enter_context(
                Process([*ON_TERMINAL, os.ttyname(screen.slave), *shell, *argv], env=env))
        yield start_steps


@pytest.mark.sanitized
def test_looking_around(start, screen, crasher):
    process = start("with_workers=2", "at_depth=20", "null_write")
    screen.enter()
    assert "null_write" in screen.ask("bt") and "worker_main" not in screen.ask(" BACK ")
    listed = re.findall(r"^[* ] (\d): thread (\d+)", screen.ask("threads"), re.MULTILINE)
    assert len(listed) == 3 and listed[0] == ("1", str(process.pid))
    assert "worker_main" in screen.ask("t 2") and "worker_main" in screen.ask("b")
    assert f"Thread {listed[2][1]}" in screen.ask(f"thread {listed[2][1]}")
    stack_pointer = int(re.search(r"rsp +(\w+)", screen.ask("reg"))[1], 16)
    assert screen.ask("x $rsp 32") == screen.ask(f"memory {stack_pointer:#x} 0x20")
    base = re.search(rf"(0x\w+) .* {crasher}", screen.ask("images"))[1]
    assert re.fullmatch(rf"  {base}  7f454c46 +\.ELF\n", screen.ask(f"mem {base} 4"))
    assert screen.ask("bt all").count("Thread ") == 3
    assert screen.ask("set limit=3") == screen.ask("set source off") == ""
    assert screen.ask("thread 1").count("#") == 2
    for command in "backtrace thread threads registers memory images set debug help quit".split():
        assert f"  {command} " in screen.ask("?")
    screen.type("q\r")
    assert process.finish().status == -SIGSEGV


@pytest.mark.sanitized
def test_bad_input(start, screen):
    process = start("call_abort")
    screen.enter()
    for line, answer in {
        "bakctrace": "did you mean 'backtrace'", "thread 9": "no thread '9'", "x": "Usage",
        "x 0": "Cannot read memory at 0x0", "x -1": "neither", "x rsp 1000000": "not a size",
        "x ffffffffffffffff": "Cannot read", "set limit 0": "bad value '0'", "bt 5": "Usage",
        "set deadline 1s": "cannot be set", "quit a b c d e": "Usage", "z" * 3000: "Unknown",
        "\x1b[A": "'\\x1b[A'",
    }.items():
        assert answer in screen.ask(line)
    assert screen.ask("  ") == ""
    screen.type("quit\x03")
    screen.until(PROMPT)
    assert "abort" in screen.ask("bt")
    screen.type("\x04")
    assert process.finish().status == -SIGABRT


@pytest.mark.parametrize("keys", ["q", "\x03", "\x04", "\rquit\r", "\r\x1c"])
def test_leaving_restores_the_modes_and_spares_the_script(start, screen, keys):
    tty.setraw(screen.slave)
    modes = screen.modes()
    process = start("null_write", prompt_timeout="none", shell=["sh", "-c", '"$@"; exit $?', "sh"])
    screen.until(OFFER)
    if keys.startswith("\r"):
        screen.ask("")
    screen.type(keys.lstrip("\r"))
    assert process.finish().status == 128 + SIGSEGV
    assert screen.modes() == modes


def test_the_offer_runs_out(start, screen):
    modes = screen.modes()
    process = start("null_write", prompt_timeout="1100ms", interactive="tty")
    assert "end of report" in screen.until("(2 s)")
    screen.until("(1 s)")
    assert (process.finish().status, screen.modes()) == (-SIGSEGV, modes)


def test_the_deadline_pauses(start, screen):
    process = start("null_write", deadline="500ms", symbolicate="fast")
    screen.enter()
    time.sleep(1.7)
    assert re.match(r"  0x\w+  [0-9a-f]{8} ", screen.ask("x rsp"))
    screen.type("exit\r")
    assert process.finish().status == -SIGSEGV


@pytest.mark.parametrize("how", ["terminate", "hang up"])
def test_the_wait_can_be_ended_from_outside(start, screen, how):
    process = start("null_write")
    screen.enter()
    process.send(SIGTERM) if how == "terminate" else screen.master.close()
    assert process.finish().status == -SIGSEGV


def test_the_process_dies_if_the_prompt_does(start, screen):
    process = start("call_abort")
    screen.enter()
    [backtracer] = process.children()
    os.kill(backtracer, SIGKILL)
    assert process.finish().status == -SIGABRT


def test_two_crashes_in_one_job_do_not_share_the_terminal(start, screen):
    script = 'for each in 1 2; do ("$@"; echo "status $?.") & done; wait'
    process = start("null_write", prompt_timeout="none", shell=["sh", "-c", script, "sh"])
    if OFFER not in screen.until(f"status {128 + SIGSEGV}."):
        screen.until(OFFER)
    screen.ask("")
    screen.type("quit\r")
    screen.until(f"status {128 + SIGSEGV}.")
    assert process.finish().status == 0


@pytest.mark.parametrize("when", ["yes", "tty"])
def test_no_terminal_no_wait(crash, when):
    outcome = crash("null_write", interactive=when, prompt_timeout="none")
    assert outcome.died_of(SIGSEGV) and OFFER not in outcome.stderr


def test_no_wait_in_the_background(start, screen):
    process = start("null_write", prompt_timeout="none",
                    shell=["sh", "-mc", '"$@" & wait $!; echo "status $?."', "sh"])
    seen = screen.until(f"status {128 + SIGSEGV}.")
    assert "end of report" in seen and OFFER not in seen and process.finish().status == 0


@pytest.mark.parametrize("when", ["yes", "tty"])
def test_a_report_that_goes_elsewhere(start, screen, tmp_path, when):
    process = start("null_write", interactive=when, prompt_timeout="none", format="json",
                    output_to=tmp_path / "log")
    if when == "yes":
        screen.until(OFFER)
        screen.type("Q")
    assert process.finish().status == -SIGSEGV
    assert Report.only_one_in((tmp_path / "log").read_text()).signal.number == SIGSEGV


def test_gdb(start, screen):
    process = start("on_thread", "null_write", env={"TERM": "dumb"})
    screen.until(OFFER)
    screen.type("d")
    screen.until("(gdb) ")
    screen.ask("set pagination off", until="(gdb) ")
    assert re.search("signal handler called.*null_write", screen.ask("bt", "(gdb) "), re.DOTALL)
    screen.ask("detach", until="(gdb) ")
    screen.ask("quit")
    assert "null_write" in screen.ask("bt")
    screen.type("quit\r")
    assert process.finish().status == -SIGSEGV


@pytest.mark.parametrize("action, why", [(seccomp.KILL_PROCESS, "a seccomp filter forbids ptrace"),
                                         (seccomp.ERRNO(1), "ptrace: Operation not permitted")])
def test_gdb_is_not_permitted(start, screen, tmp_path, action, why):
    process = start(filter_step(tmp_path, action, "ptrace"), "null_write")
    screen.enter()
    assert why in screen.ask("debug")
    screen.type("quit\r")
    assert process.finish().status == -SIGSEGV


def test_gdb_is_missing(start, screen):
    process = start("null_write", shell=["env", "PATH=/absent"])
    screen.enter()
    assert "not on the program's PATH" in screen.ask("gdb")
    screen.type("quit\r")
    assert process.finish().status == -SIGSEGV


def test_only_the_hooks_own_options_stop_the_deadline(start, screen, tmp_path):
    backtracer = tmp_path / "asks-for-a-pause"
    backtracer.write_text("""#!/usr/bin/python3 -IS
import os, signal, struct
signal.alarm(0)
hello = os.read(4, 64)
os.write(4, struct.pack("III", 6, 0, os.getpid()))
os.write(2, b"errno %d." % os.read(4, 8)[0])
signal.pause()
""")
    backtracer.chmod(0o755)
    process = start("null_write", interactive="no", backtracer=backtracer, deadline="1s")
    assert f"errno {errno.EPERM}." in screen.until("missed the deadline")
    assert process.finish().status == -SIGSEGV


def test_the_list_of_threads_skips_libc(start, screen):
    start("call_abort")
    screen.enter()
    assert "(crashed) in call_abort" in screen.ask("threads")


def test_sanitize_holds_at_the_prompt(inquest, screen):
    script = "printf /home/ada/x >/proc/self/comm; kill -SEGV $$"
    argv = inquest.wrap("sh", "-c", script, interactive="yes", sanitize="yes")
    with Process([*ON_TERMINAL, os.ttyname(screen.slave), *argv]) as process:
        screen.enter()
        assert '"/home/<user>/x"' in screen.ask("threads")
        assert "'/home/<user>/y'" in screen.ask("thread /home/ada/y")
        screen.type("q\r")
        assert process.finish().status == -SIGSEGV


@pytest.mark.parametrize("cc", ["g++", "clang++"])
def test_print_tells_globals_of_one_name_apart(inquest, compiler, screen, cc):
    argv = inquest.wrap(compiler.build("namesakes/*.cc", "-O0", cc=cc), interactive="yes",
                        color="no")
    with Process([*ON_TERMINAL, os.ttyname(screen.slave), *argv]) as process:
        screen.enter()
        top, inner, member = "count: int = 1", "shop::count: int = 2", "shop::Till::count: int = 3"
        for name, expected in {
            "count 1": {top, inner, member}, "::count 1": {top}, "shop::count 1": {inner},
            "Till::count": {member}, "count": {"count: volatile int = 4"},
        }.items():
            assert {line.strip() for line in screen.ask(f"print {name}").splitlines()} == expected
        assert "No variable" in screen.ask("print op::count")
        screen.type("q\r")
        assert process.finish().status == -SIGSEGV


@pytest.mark.sanitized
def test_locals_and_print(inquest, compiler, screen):
    argv = inquest.wrap(compiler.build("variables/*.c", "-O0", cc="gcc"), "plain",
                        interactive="yes", color="no")
    with Process([*ON_TERMINAL, os.ttyname(screen.slave), *argv]) as process:
        screen.enter()
        assert re.fullmatch(r"#0  store\n  at = .*\n  amount = 3\n  doubled = 6\n",
                            screen.ask("locals"))
        assert "  balance = 42000\n" in screen.ask("l #2")
        assert screen.ask("print customer") == "#2  pay\n  customer: int = 42\n"
        assert screen.ask("p seven").endswith("int = 7\n")
        for line, answer in {
            "print": "Usage", "p customer 1": "No variable", "p at->next": "not an expression",
            "locals 99": "no frame", "locals x": "no frame",
        }.items():
            assert answer in screen.ask(line)
        assert "customer" not in screen.ask("set source no") + screen.ask("bt")
        assert "customer = 42" in screen.ask("set variables arguments") + screen.ask("bt")
        screen.type("q\r")
        assert process.finish().status == -SIGSEGV
