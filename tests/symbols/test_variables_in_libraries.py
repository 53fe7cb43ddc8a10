"""Variables that take a library to read: its thread-locals, and DWARF that stops the reader."""

from signal import SIGSEGV

import pytest

from harness import run

LOCALS = '"$SOURCES"/../thread_locals'
JUMP = '"$SOURCES"/../far_jump'

# Only inflating DWARF makes this call. Nobody reads the listener, so with NOTIFY it never returns.
ON_INFLATING = """import mmap, os, seccomp, sys
rules = seccomp.SyscallFilter(seccomp.ALLOW)
rules.add_rule(getattr(seccomp, sys.argv[1]), "madvise",
               seccomp.Arg(2, seccomp.EQ, mmap.MADV_NOHUGEPAGE))
rules.load()
if sys.argv[1] == "NOTIFY":
    os.set_inheritable(rules.get_notify_fd(), True)
os.execv(sys.argv[2], sys.argv[2:])"""


@pytest.fixture
def thread_locals(workshop):
    def crash(library_flags, host_flags, *words):
        workshop.shell(f"gcc -g -shared -fPIC {library_flags} {LOCALS}/library.c -o one.so",
                       "cp one.so two.so",
                       f"gcc -g -pthread {LOCALS}/host.c -o app {host_flags}")
        argv = [*workshop.command(variables="all"), *words]
        crashed = run(argv, cwd=workshop.directory).died_of(SIGSEGV).crashed
        assert crashed.frame("visit").value_of["aligned"] == '"h"'
        [own] = [each for each in crashed.frame("count").variables if each.name == "own"]
        return own
    return crash


@pytest.mark.parametrize("library_flags, host_flags", [
    ("", ""), ("-ftls-model=initial-exec", ""), ("", "-Wl,--no-as-needed $PWD/two.so"),
    ("-gsplit-dwarf", "-gsplit-dwarf")], ids=["dlopen", "initial-exec", "linked", "split"])
def test_a_librarys_thread_locals(thread_locals, library_flags, host_flags):
    assert thread_locals(library_flags, host_flags, "./one.so", "5", "./two.so", "7").value == "7"


def test_a_thread_local_is_not_read_from_the_block_of_an_unloaded_library(thread_locals):
    own = thread_locals("", "", "./one.so", "5", "./two.so", "0")
    # On arm64 the loader has room for it beside the thread pointer, and has initialised it.
    assert own.unreadable or own.value == "-1"


@pytest.mark.parametrize("action", ["NOTIFY", "KILL_PROCESS"], ids=["hangs", "dies"])
def test_a_reader_that_fails_over_one_variable_is_replaced(workshop, action):
    workshop.shell(f"gcc -g -gz -O2 -shared -fPIC {JUMP}/library.c -o far.so",
                   f"gcc -g -O2 -I$ROOT -Wl,-z,now {JUMP}/app.c -o app $PWD/far.so")
    argv = workshop.command(variables="all", deadline="6s")
    assert run(argv).died_of(SIGSEGV).crashed.frame("enter").value_of["lost"] == "11"

    filtered = ["/usr/bin/python3", "-Ic", ON_INFLATING, action, *argv]
    crashed = run(filtered).died_of(SIGSEGV).crashed
    assert [each.name for each in crashed.frame("enter").variables if each.unreadable] == ["lost"]
    assert [crashed.frame(function).value_of for function in ("store", "enter", "main")] == [
        {"inner": "1"}, {"lost": None, "beside": "2"}, {"outer": "3"}]
