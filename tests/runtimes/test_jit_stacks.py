"""The stacks of real JITs reach their start, and have the names that those publish."""

import os
import re
from signal import SIGABRT, SIGSEGV

import pytest

from harness import machine, run

x86_only = pytest.mark.skipif(machine.CPU != "x86_64", reason="only x86-64 stacks are picked up")

PHP = ["php", "-n", "-dzend_extension=opcache", "-dextension=posix", "-dopcache.enable_cli=1",
       "-dopcache.file_update_protection=0", "-dopcache.jit_buffer_size=4M",
       "-dopcache.jit=function"]


def assert_reaches(report, start):
    assert start in report.crashed.functions
    assert not report.notes_with("no-unwind-info") + report.notes_with("stack-corrupt")


@x86_only
@pytest.mark.parametrize("debug, name", [(0, None), (256, "JIT$hot")], ids=["silent", "gdb"])
def test_php(inquest, tmp_path, debug, name):
    script = tmp_path / "hot.php"
    script.write_text(f"<?php function hot() {{ posix_kill(getmypid(), {SIGSEGV:d}); }} hot();")
    report = run(inquest.preload(*PHP, f"-dopcache.jit_debug={debug}", script)).died_of(SIGSEGV)
    assert_reaches(report, "__libc_start_main")
    assert [frame.function for frame in report.crashed.frames
            if frame.image is None and not frame.language] == [name]
    assert not report.crashed.frame("zend_execute").follows_gap


@pytest.mark.full
def test_node_with_a_perf_map(inquest, tmp_path):
    script = "function hot() { process.kill(process.pid, 11); } console.log(process.pid); hot()"
    outcome = run(inquest.preload("node", "--perf-basic-prof", "--interpreted-frames-native-stack",
                                  "-e", script), cwd=tmp_path)
    os.unlink(f"/tmp/perf-{int(outcome.stdout)}.map")
    report = outcome.died_of(SIGSEGV)
    assert_reaches(report, "__libc_start_main")
    assert any(re.search(r"\bhot ", name or "") for name in report.crashed.functions)


@pytest.mark.full
def test_compiled_java(inquest, tmp_path):
    source = tmp_path / "Hot.java"
    source.write_text("""class Hot {
        static void store(sun.misc.Unsafe unsafe) { unsafe.putLong(0, 1); }
        public static void main(String[] arguments) throws Exception {
            var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            store((sun.misc.Unsafe)field.get(null));
        }
    }""")
    argv = ["java", "-Xcomp", "-XX:CompileCommand=compileonly,Hot::*", source]
    assert_reaches(run(inquest.preload(*argv), cwd=tmp_path).died_of(SIGABRT), "start_thread")


@x86_only
@pytest.mark.full
def test_compiled_java_between_interpreted_methods_loses_no_frame(inquest, tmp_path):
    source = tmp_path / "Hot.java"
    source.write_text("""class Hot {
        static void store(sun.misc.Unsafe unsafe) { long at = 0; unsafe.putLong(at, 1); }
        static void descend(sun.misc.Unsafe unsafe, int depth) {
            if (depth > 0) descend(unsafe, depth - 1); else store(unsafe);
        }
        public static void main(String[] arguments) throws Exception {
            var field = sun.misc.Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            descend((sun.misc.Unsafe)field.get(null), 9);
        }
    }""")

    def count_generated_frames(*flags):
        report = run(inquest.preload("java", *flags, source), cwd=tmp_path).died_of(SIGABRT)
        return sum(frame.image is None for frame in report.crashed.frames)

    assert count_generated_frames("-Xint") == count_generated_frames(
        "-Xcomp", "-XX:CompileCommand=compileonly,Hot::descend",
        "-XX:CompileCommand=dontinline,*::*")
