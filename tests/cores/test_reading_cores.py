"""`inquest core` and `inquest heap --core`. The oracle is the report of the same crash, live."""

import os
import re
import resource
import shutil
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from harness import run
from harness.process import Process, output_of
from harness.report import Report
from harness.schema import check

STACK_SIZE = 256 << 10  # so that a core is small, and an overflow quick
PYTHON_CRASH = ["/usr/bin/python3", "-c", "import ctypes\ndef peek(): ctypes.string_at(8)\npeek()"]
E_MACHINE, EI_CLASS, EM_RISCV = 18, 4, 243


def allow_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY,) * 2)
    resource.setrlimit(resource.RLIMIT_STACK, (STACK_SIZE,) * 2)


@pytest.fixture
def dump_core(tmp_path):
    """dump_core(argv) gives the outcome of a crash, and the kernel's core of it."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    if pattern.startswith(("|", "@")) or "/" in pattern:
        pytest.skip(f"kernel.core_pattern sends cores elsewhere: {pattern}")
    if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        pytest.skip("the hard limit on the size of a core is not unlimited")

    def dump(argv):
        directory = tmp_path / f"cores-{len(list(tmp_path.iterdir()))}"
        directory.mkdir()
        # A sanitized `inquest run` would otherwise hand the program a limit of 0.
        outcome = run(argv, cwd=directory, preexec_fn=allow_cores,
                      env={"ASAN_OPTIONS": "disable_coredump=0"})
        assert outcome.status < 0, outcome.stderr
        core, = directory.iterdir()
        return outcome, core
    return dump


@pytest.fixture
def read(inquest):
    def read_core(*arguments, command="core", **popen):
        outcome = run([inquest.command, command, "--format=json", *arguments], **popen)
        assert outcome.status == 0, outcome.stderr
        report = Report.only_one_in(outcome.stdout)
        check(report)
        return report
    return read_core


@pytest.fixture
def refusal(inquest):
    def refuse(*arguments, status=1, **popen):
        outcome = run([inquest.command, *arguments], **popen)
        assert (outcome.status, outcome.stdout) == (status, "")
        return outcome.stderr
    return refuse


def places(thread):
    return [(frame.function, frame.line, frame.trust) for frame in thread.frames]


def assert_same_crash(report, live):
    assert report.kind == "crash" and not report.incomplete, report.notes
    assert report.cause["kind"] == live.cause["kind"]
    assert report.cause.get("expression") == live.cause.get("expression")
    assert report.signal.get("access") == live.signal.get("access")
    assert report.fingerprint == live.fingerprint


CAUSES = ["null_read", "null_write", "null_call", "read_only", "wild_call", "builtin_trap",
          "assert 1", "double_free", "abort", "derived", "thrown_in_thread", "overflow",
          "overflow_in_thread"]


@pytest.mark.parametrize("kind", CAUSES)
def test_a_core_tells_what_the_live_report_did(inquest, compiler, dump_core, read, kind):
    argv = [compiler.build("causes.cc"), *kind.split()]
    outcome, core = dump_core(inquest.wrap(*argv, format="json"))
    live, report = outcome.report, read(core)
    assert_same_crash(report, live)
    for field in ("cause", "signal", "timestamp", "threads"):
        assert report[field] == live[field]

    bare, core = dump_core(argv)
    report = read(core)
    assert report.signal["number"] == -bare.status
    assert_same_crash(report, live)
    if "overflow" not in kind:  # its depth varies from run to run
        assert places(report.crashed) == places(live.crashed)


def test_the_hooks_frames_are_peeled_off_and_its_labels_kept(inquest, crasher, dump_core, read):
    options = dict(service="shop", release="1.2", environment="test", variables="all")
    outcome, core = dump_core(inquest.wrap(crasher, "with_workers=3", "on_thread", "null_write",
                                           format="json", **options))
    report = read("--variables=all", core)
    assert len(report.threads) == 5
    assert report["threads"] == outcome.report["threads"]
    assert (report.service, report.release, report.environment) == ("shop", "1.2", "test")
    assert not any(frame.variables for frame in read(core).crashed.frames)


def test_script_frames(inquest, dump_core, read):
    outcome, core = dump_core(inquest.wrap(*PYTHON_CRASH, format="json"))
    report = read(core)
    assert report.crashed.frame("peek").language == "python"
    assert places(report.crashed) == places(outcome.report.crashed)
    assert_same_crash(report, outcome.report)


@pytest.mark.parametrize("kind", ["null_write", "assert 1", "thrown_in_thread", "python"])
def test_a_small_core_of_our_own(inquest, compiler, read, refusal, tmp_path, kind):
    argv = PYTHON_CRASH if kind == "python" else [compiler.build("causes.cc"), *kind.split()]
    live = run(inquest.wrap(*argv, format="json", core_to=tmp_path)).report
    core, = tmp_path.iterdir()
    report = read(core)
    assert_same_crash(report, live)
    for field in ("cause", "signal", "timestamp", "process"):
        assert report[field] == live[field]
    assert [(t.name, places(t)) for t in report.threads] == \
        [(t.name, places(t)) for t in live.threads]
    assert "leaves the heap out" in refusal("heap", f"--core={core}")


@pytest.mark.parametrize("how", ["call", "on_thread", "read"])
def test_a_small_core_names_an_unloaded_library(inquest, compiler, read, tmp_path, how):
    argv = [compiler.build("causes/unloading.c"), how,
            compiler.build_library("causes/unloading.c", "-DLIBRARY")]
    live = run(inquest.wrap(*argv, format="json", core_to=tmp_path)).report
    core, = tmp_path.iterdir()
    assert "which has been unloaded" in live.cause.summary
    assert read(core).cause == live.cause


def test_nothing_comes_from_this_machine(crasher, dump_core, read):
    _, core = dump_core([crasher, "call_abort"])
    os.utime(core, (0, 1_600_000_000))
    report = read(core)
    assert report.timestamp == "2020-09-13T12:26:40.000Z"
    assert os.uname().nodename not in [*report.values(), *report.process.values()]
    assert not report.memory and not report.notes


def test_it_is_the_crashed_user_who_is_hidden(crasher, dump_core, read, tmp_path):
    program = tmp_path / "wilhelmina/crasher"
    program.parent.mkdir()
    shutil.copy(crasher, program)
    _, core = dump_core(["env", f"HOME={program.parent}", program, "null_write"])
    assert "wilhelmina" in str(read(core))
    assert "wilhelmina" not in str(read("--sanitize=yes", core))


@pytest.mark.parametrize("packer", ["cat", "zstd", "lz4", "xz"])
def test_compressed_and_piped(crasher, dump_core, read, tmp_path, packer):
    if not shutil.which(packer):
        pytest.skip(f"{packer} is not installed")
    _, core = dump_core([crasher, "null_write"])
    packed, spool = tmp_path / "packed", tmp_path / "spool"
    spool.mkdir()
    packed.write_bytes(subprocess.check_output([packer], input=core.read_bytes()))
    expected = read(core)["threads"]
    assert read(packed, env={"TMPDIR": str(spool)})["threads"] == expected
    with subprocess.Popen(["cat", packed], stdout=subprocess.PIPE) as cat:
        piped = read("-", stdin=cat.stdout, env={"TMPDIR": str(spool)})
    assert piped["threads"] == expected
    assert piped.timestamp is None
    assert not list(spool.iterdir())


def test_code_comes_only_from_the_same_build(compiler, crasher, dump_core, read, tmp_path):
    program = tmp_path / "bin/crasher"
    program.parent.mkdir()
    shutil.copy(crasher, program)
    _, core = dump_core([program, "null_write"])
    whole = read(core)
    build_id = whole.image_of(whole.crashed.frames[0])["build_id"]

    shutil.copy(compiler.build("causes.cc"), program)
    for flags in [], [f"--executable={program}"]:
        report = read(*flags, core)
        assert report.incomplete and report.crashed.frames[0].function is None
        assert not report.notes_with("stack-corrupt")
        note, = report.notes_with("file-missing")
        assert str(program) in note and build_id in note and "another build" in note

    root = tmp_path / "root"
    rooted = root / program.relative_to("/")
    rooted.parent.mkdir(parents=True)
    shutil.copy(crasher, rooted)
    # It has the build ID too, but no code.
    output_of(["objcopy", "--only-keep-debug", crasher, root / "crasher.debug"])
    for flag in f"--executable={crasher}", f"--root={root}", f"--debug-dir={root}":
        report = read(flag, core)
        assert report["threads"] == whole["threads"] and report.cause == whole.cause
        assert not report.incomplete


def test_a_path_in_the_core_does_not_climb_out_of_the_root(crasher, dump_core, read, tmp_path):
    program, root = tmp_path / "crasher", tmp_path / "root"
    shutil.copy(crasher, program)
    _, core = dump_core([program, "null_write"])
    program.rename(tmp_path / "outside")
    root.mkdir()
    climbing = b"/../outside".rjust(len(bytes(program)), b"/")
    core.write_bytes(core.read_bytes().replace(bytes(program), climbing))
    report = read(f"--root={root}", core)
    assert report.notes_with("file-missing") and report.crashed.frames[0].function is None


def test_a_file_with_no_size_is_not_read(inquest, crasher, dump_core, tmp_path):
    """It stands for those of /proc, where a read can take away what it returns."""
    program, trace = tmp_path / "crasher", tmp_path / "trace"
    shutil.copy(crasher, program)
    _, core = dump_core([program, "null_write"])
    program.write_bytes(b"")
    outcome = run(["strace", "-f", "-o", trace, "-P", program, inquest.command, "core", core])
    assert "was not found" in outcome.stdout
    assert "stat" in trace.read_text() and not re.search(r"read(64)?\(", trace.read_text())


def test_a_program_without_a_build_id_must_be_named(compiler, dump_core, read):
    program = compiler.build("crasher/*.c", "-Wl,--build-id=none")
    _, core = dump_core([program, "null_write"])
    assert "--executable" in read(core).notes_with("file-missing")[0]
    assert read(f"--executable={program}", core).crashed.passes_through("null_write", "main")


def test_a_cut_core_gives_what_it_can(crasher, dump_core, read, refusal):
    _, core = dump_core([crasher, "null_write"])
    os.truncate(core, core.stat().st_size // 2)
    report = read(core)
    assert report.incomplete and "cut short" in report.notes_with("core-partial")[0]
    assert report.crashed.functions == ["null_write"] and not report.notes_with("stack-corrupt")
    assert report.signal["number"] == signal.SIGSEGV
    assert "cut short" in refusal("heap", f"--core={core}")
    for size in 200, 30:
        os.truncate(core, size)
        assert "cut short" in refusal("core", core)


def test_what_cannot_be_read_is_named(crasher, dump_core, refusal, tmp_path):
    _, core = dump_core([crasher, "null_write"])
    for offset, value, words in [(E_MACHINE, struct.pack("<H", EM_RISCV), "riscv64"),
                                 (EI_CLASS, b"\1", "32-bit")]:
        changed = bytearray(core.read_bytes())
        changed[offset:offset + len(value)] = value
        (tmp_path / "changed").write_bytes(changed)
        assert words in refusal("core", tmp_path / "changed")
    for path in crasher, __file__, "/dev/null", "/dev/zero":
        assert "not a core file" in refusal("core", path)
    assert "No such file" in refusal("core", tmp_path / "absent")
    assert "Is a directory" in refusal("core", tmp_path)
    assert "--root" in refusal("core", f"--root={core}", core)
    assert "--executable" in refusal("core", f"--executable={tmp_path}/absent", core)
    assert "--executable" in refusal("core", crasher, core, status=2)
    assert "not both" in refusal("heap", f"--core={core}", "1", status=2)


def test_gcore_gives_a_dump_with_the_live_heap(inquest, compiler, read, tmp_path):
    with Process([compiler.build("heaps.c"), "graph", "mapped", "wait"], stdin=subprocess.PIPE,
                 preexec_fn=allow_cores) as process:
        process.wait_for_output()
        made = run(["gcore", "-o", tmp_path / "core", process.pid])
        if made.status:
            pytest.skip(f"gcore may not trace here: {made.stderr}")
        live = read(process.pid, command="heap")
    core = tmp_path / f"core.{process.pid}"
    report = read(core)
    assert (report.kind, report.signal, report.cause) == ("dump", None, None)
    assert places(report.threads[0]) == places(live.threads[0])
    assert read(f"--core={core}", command="heap").heap["objects"] == live.heap["objects"]


def test_the_heap_of_a_crash(inquest, compiler, dump_core, read):
    outcome, core = dump_core(inquest.wrap(compiler.build("heaps.c"), "graph", "mapped", "crash",
                                           format="json", heap="yes"))
    live = outcome.report.heap["summary"]
    of_core = read("--heap=yes", core).heap["summary"]
    # A core has none of the pages that files can give again.
    held, resident = of_core.pop("process"), live.pop("process")
    assert held["of_core"] and held["images"] < resident["images"]
    assert held["heap"] == pytest.approx(resident["heap"], rel=0.1)
    assert of_core == live
    assert read(f"--core={core}", command="heap").heap["summary"]["totals"] == live["totals"]
