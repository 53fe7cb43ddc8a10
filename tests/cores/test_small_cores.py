"""`core-to`: a small core that debuggers believe, and that is whole or absent."""

import os
import re
import shutil
import struct
import tempfile
from pathlib import Path
from signal import SIGSEGV

import pytest
from debuggers import SECRETS, crash_into, gdb, lldb, only

from harness import Process, output_of, run, wait_until
from harness.sandbox import NOBODY

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="needs a second user, so must run as root")
MEGABYTE = 1000 * 1000
KILL = {"x86_64": 62, "aarch64": 129}[os.uname().machine]  # the system call


@pytest.fixture
def program(compiler):
    return compiler.build("cores/keepsakes.c", "-O2")


@pytest.fixture
def place(shared_directory):
    """Open to every user, and short enough for a socket's name."""
    path = Path(tempfile.mkdtemp(dir=shared_directory))
    path.chmod(0o777)
    return path


def assert_gdb_finds_all(program, core):
    shown = gdb(program, core, "thread apply all bt full", "p counter", "p huge.middle",
                "p last_of_all", "p huge.after[99999]", "p *latest", "p rate")
    assert "terminated with signal SIGSEGV" in shown
    assert re.search(r"#0  .*fault \(.*rate=(rate@entry=)?2\.5, nowhere=(\S+=)?0x0\)", shown), shown
    assert "idle_local = 77" in shown
    assert "signal handler called" not in shown and "libinquest" not in shown
    assert "$1 = 42\n$2 = 43\n$3 = 44\n$4 = 0 " in shown
    assert re.search(r'cents = 1999, customer = 0x\w+ "Ada"', shown)


def assert_no_secrets(directory):
    for extension in "core", "dmp":
        content = only(directory, extension).read_bytes()
        assert [secret for secret in SECRETS if secret in content] == []


@pytest.mark.sanitized
def test_gdb_finds_threads_locals_and_globals_but_no_secrets(inquest, program, tmp_path):
    report = crash_into(tmp_path, inquest, program, threads="crashed").report
    assert len(report.threads) == 1 and not report.notes_with("output-failed")
    core = only(tmp_path, "core")
    assert core.stat().st_size < MEGABYTE and core.stat().st_mode & 0o777 == 0o600
    assert_gdb_finds_all(program, core)
    assert_no_secrets(tmp_path)
    assert b"idler" in core.read_bytes()
    shown = gdb(program, core, "thread apply all -ascending p per_thread", "p marked", "p *hidden",
                "p $_siginfo.si_code")
    assert re.findall(r"^\$\d = (.*)", shown, re.MULTILINE) == ["7", "6", "1"]
    assert shown.count("Cannot access memory") == 2 and "at the start" not in shown


def test_copies_of_a_secret_value_alone_are_blanked(inquest, tmp_path):
    secrets = {"Api_Token": "first-of-them", "DATABASE": "postgres://ada:second-of-them@db/shop"}
    others = {"COLOUR": "secret-free-teal", "KEY_FILE": "/etc/shop/signing"}
    # Perl keeps names and values apart. The crash is given the values, so they are pointed to.
    script = f"syscall({KILL}, $$ + 0, {SIGSEGV:d}, @ENV{{qw({' '.join({**secrets, **others})})}})"
    outcome = run(inquest.wrap("perl", "-e", script, core_to=tmp_path, minidump_to=tmp_path),
                  env={**secrets, **others})
    assert outcome.status == -SIGSEGV
    for extension in "core", "dmp":
        content = only(tmp_path, extension).read_bytes()
        kept = [name for name, value in {**secrets, **others}.items() if value.encode() in content]
        assert kept == list(others)


def test_matches_that_overlap_are_all_blanked(inquest, compiler, tmp_path):
    """A short variable shares a lane with its neighbour, and one secret is the start of another."""
    variables = {"A_KEY": "~@~short", "B_KEY": "~@~short~@~and~@~the~@~rest",
                 "S": "seven77", "Z": "~@~" * 20}
    argv = inquest.wrap(compiler.build("cores/overlaps.c"), core_to=tmp_path, minidump_to=tmp_path)
    assert run(argv, env=variables).status == -SIGSEGV
    for extension in "core", "dmp":
        content = only(tmp_path, extension).read_bytes()
        assert b"kept as it is" in content and b"~@~" not in content


def test_full_stacks_are_blanked_within_the_budget(inquest, compiler, tmp_path):
    """Every 16 bytes of the arguments differ from all others, and have a whole mark in them."""
    arguments = ["".join(f"~@~{n:05}" for n in range(at, at + 10000)) for at in (0, 10000, 20000)]
    peak = tmp_path / "peak"
    argv = inquest.wrap(compiler.build("cores/full_stacks.c"), *arguments, core_to=tmp_path,
                        max_memory="16M", symbolicate="off",
                        backtracer=under_time(inquest, tmp_path, peak))
    assert run(argv).status == -SIGSEGV
    content = only(tmp_path, "core").read_bytes()
    assert len(content) > 2 * MEGABYTE and not re.search(rb"~@~\d{3}", content)
    wait_until(peak.read_text)
    assert int(peak.read_text()) < 16 << 10


def under_time(inquest, directory, peak):
    script = directory / "backtracer"
    script.write_text(f'#!/bin/sh\nexec /usr/bin/time -qf%M -o {peak} {inquest.backtracer} "$@"\n')
    script.chmod(0o755)
    return script


def test_lldb_finds_them_too(inquest, program, tmp_path):
    crash_into(tmp_path, inquest, program)
    shown = lldb(program, only(tmp_path, "core"), "bt all", "target variable counter",
                 "frame variable *order")
    assert re.search("stop reason = (signal )?SIGSEGV", shown)
    assert "rate=2.5" in shown and "`idle(" in shown
    assert "counter = 42" in shown and '"Ada"' in shown


def test_a_crash_that_the_programs_handler_passed_on(inquest, program, tmp_path):
    crash_into(tmp_path, inquest, program, "handler")
    assert_gdb_finds_all(program, only(tmp_path, "core"))


def test_a_large_heap_is_left_out(inquest, program, tmp_path):
    crash_into(tmp_path, inquest, program, "heap")
    assert only(tmp_path, "core").stat().st_size < 0.02 * 100 * MEGABYTE


def test_globals_past_the_limit_cannot_be_read(inquest, program, tmp_path):
    outcome = crash_into(tmp_path, inquest, program, "globals", format="text")
    assert "it lacks some of the globals" in outcome.stderr
    core = only(tmp_path, "core")
    assert core.stat().st_size < 10 * MEGABYTE
    shown = gdb(program, core, "p counter", "p last_of_all", "p huge.middle")
    assert "$1 = 42\n$2 = 44\n" in shown and "$3" not in shown and "Cannot access memory" in shown


def test_a_stack_overflow(inquest, program, tmp_path):
    crash_into(tmp_path, inquest, program, "overflow", before=["prlimit", f"--stack={1 << 20}"])
    assert re.search(r"^#\d{4} .*main \(", gdb(program, only(tmp_path, "core"), "bt -1"), re.M)


def test_a_supervised_static_program(inquest, compiler, tmp_path):
    program = compiler.build("cores/keepsakes.c", "-O2", "-static")
    crash_into(tmp_path, inquest, program, supervise="yes")
    assert_gdb_finds_all(program, only(tmp_path, "core"))
    assert_no_secrets(tmp_path)


def test_keep_counts_each_kind_and_readers_pass_them_over(inquest, program, tmp_path):
    pids = [crash_into(tmp_path, inquest, program, json_to=tmp_path, keep=2).pid for _ in range(3)]
    names = sorted(path.name.split("Z-")[1] for path in tmp_path.iterdir())
    assert names == sorted(f"{pid}.{extension}" for pid in pids[1:]
                           for extension in ("core", "dmp", "json"))
    # As if the program had had a report in its memory.
    with open(next(tmp_path.glob("*.core")), "ab") as core:
        core.write(b"\n" + next(tmp_path.glob("*.json")).read_bytes())
    shown = run([inquest.command, "show", "--format=json", tmp_path])
    assert (shown.status, shown.stderr, shown.stdout.count("\n")) == (0, "", 2)
    assert '"count":2' in output_of([inquest.command, "triage", "--format=json", tmp_path])


def test_a_missing_directory_is_a_note(inquest, program, tmp_path):
    report = crash_into(tmp_path, inquest, program, core_to=tmp_path / "absent").report
    (note,) = report.notes_with("output-failed")
    assert "cannot write a core" in note and only(tmp_path, "dmp")
    doctor = run([inquest.command, "doctor", f"--core-to={tmp_path}/absent"])
    assert doctor.status == 1 and "cannot write cores" in doctor.stdout


def test_a_limit_on_file_size_costs_only_the_files(inquest, program, tmp_path):
    outcome = crash_into(tmp_path, inquest, program, before=["prlimit", "--fsize=20000"])
    assert outcome.died_of(SIGSEGV) and outcome.stderr.count("File too large") == 2
    assert not list(tmp_path.iterdir())


def test_a_full_disk_costs_only_the_files(public_inquest, program, sandbox, place):
    argv = public_inquest.wrap(program, core_to=place, minidump_to=place, output_to=place)
    outcome = sandbox.run(["sh", "-c", f'"$@"; echo $?; ls -A {place}; cat {place}/*', "-", *argv],
                          bwrap=["--size", 100 * 1024, "--tmpfs", place])
    status, name, *lines = outcome.stdout.splitlines()
    assert status == "139" and name.endswith(".txt") and "crashed: SIGSEGV" in lines[0]
    assert "end of report" in lines[-3]
    assert all("No space left on device" in line for line in lines[-2:])


def under_strace(inquest, directory, *flags):
    script = directory / "backtracer"
    script.write_text(f'#!/bin/sh\nexec {shutil.which("strace")} -qq -o /dev/null '
                      f'{" ".join(flags)} {inquest.backtracer} "$@"\n')
    script.chmod(0o755)
    return script


def test_a_kill_costs_only_the_files(inquest, program, tmp_path, place):
    backtracer = under_strace(inquest, tmp_path, "-e inject=pwrite64:signal=KILL:when=3")
    report = crash_into(place, inquest, program, backtracer=backtracer).died_of(SIGSEGV)
    assert report.crashed.functions[0] == "fault" and not list(place.iterdir())


def test_a_file_system_without_unnamed_files(inquest, program, tmp_path, compiler):
    abandoned = tmp_path / ".inquest-1-1.part"
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    crash_into(tmp_path, inquest, program, before=[compiler.build("cores/without_tmpfile.c")])
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".core", ".dmp"]
    assert_no_secrets(tmp_path)


@pytest.mark.parametrize("how, supervise", [
    ("undumpable", "no"),
    ("undumpable", "yes"),
    pytest.param("nobody", "no", marks=needs_root),
    pytest.param("nobody", "yes", marks=needs_root),
])
def test_a_process_that_is_not_dumpable_gets_none(public_inquest, program, place, how, supervise):
    report = crash_into(place, public_inquest, program, how, supervise=supervise).report
    assert [note.split(": ")[1] for note in report.notes_with("output-failed")] == [
        "the process is not dumpable"] * 2
    assert not list(place.iterdir())


def test_a_dump_gets_none(living, inquest, tmp_path):
    process = living(core_to=tmp_path, asked=True)
    output_of([*process.asker, inquest.command, "dump", process.pid])
    assert not list(tmp_path.iterdir())


@needs_root
def test_the_daemon_writes_as_far_as_the_client_could(public_inquest, program, place):
    own, closed = place / "own", place / "closed"
    own.mkdir(0o700)
    closed.mkdir(0o755)
    os.chown(own, NOBODY, NOBODY)
    as_nobody = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    with Process([public_inquest.command, "serve", f"--socket={place}/s"]):
        wait_until((place / "s").exists)
        report = crash_into(own, public_inquest, program, before=as_nobody, minidump_to=closed,
                            socket=place / "s", backtracer="/bin/false").died_of(SIGSEGV)
    assert len(report.notes_with("output-failed")) == 1 and not list(closed.iterdir())
    core = only(own, "core")
    assert core.stat().st_uid == NOBODY
    assert_gdb_finds_all(program, core)


def test_segments_lie_inside_the_file_and_do_not_overlap(inquest, program, tmp_path):
    crash_into(tmp_path, inquest, program)
    content = only(tmp_path, "core").read_bytes()
    (count,) = struct.unpack_from("<H", content, 56)
    end = 0
    for index in range(1, count):
        _, _, offset, address, _, file_size, size, _ = struct.unpack_from("<II6Q", content,
                                                                          64 + 56 * index)
        assert address >= end and offset + file_size <= len(content)
        end = address + size
