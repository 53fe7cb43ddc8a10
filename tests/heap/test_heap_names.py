"""The globals of a stripped program are named from its debug file."""

import shutil
from signal import SIGSEGV

import pytest

from harness import output_of, run

SOURCE = """
#include <stdlib.h>
#include <unistd.h>
void *volatile ledger;
int main(int count, char **words)
{
    ledger = malloc(100000);
    return count > 1 ? write(1, "ready\\n", 6) + read(0, ledger, 1) : *(volatile int *)0;
}
"""


@pytest.fixture
def service(tmp_path):
    (tmp_path / "ledger.c").write_text(SOURCE)
    (tmp_path / "builds").mkdir()
    output_of(["gcc", "-g", "-o", "service", "ledger.c"], cwd=tmp_path)
    shutil.copy(tmp_path / "service", tmp_path / "builds")
    output_of(["strip", "service"], cwd=tmp_path)
    return tmp_path / "service"


def test_a_root_is_named_from_debug_dir(inquest, service, tmp_path):
    def root(**options):
        argv = inquest.wrap("./service", format="json", heap="yes", **options)
        return run(argv, cwd=tmp_path).died_of(SIGSEGV).heap.summary.retainers[0].path[0].root
    assert (root(), root(debug_dir="builds")) == ("service", "ledger")


@pytest.mark.sanitized
def test_the_command_names_a_root_from_its_own_files(inquest, living, service, tmp_path):
    process = living("wait", program=service, hook=None)
    builds, cache = tmp_path / "builds", tmp_path / "cache"
    output_of([inquest.command, "index", f"--cache={cache}", builds / "service"])
    assert "held by service +" in output_of(process.heap_command())
    for flag in f"--debug-dir={builds}", f"--cache={cache}":
        assert "held by ledger\n" in output_of(process.heap_command(flag))

    [entry] = [path for path in cache.rglob("*") if path.is_file()]
    entry.write_bytes(entry.read_bytes().replace(b"ledger", b"forged"))
    assert "held by service +" in output_of(process.heap_command(f"--cache={cache}"))
    assert "held by ledger\n" in output_of(
        process.heap_command(f"--cache={cache}", f"--debug-dir={builds}"))


def test_a_hook_names_functions_only_from_its_own_files(living, service, tmp_path):
    builds = tmp_path / "builds"
    process = living("wait", program=service, asked=True)
    outcome = run(process.heap_command(f"--debug-dir={builds}", "--format=json"))
    assert '"function":"main"' not in outcome.stdout and "its own debug-dir" in outcome.stderr
    outcome = run(process.heap_command(f"--debug-dir={builds}"))
    assert "held by ledger\n" in outcome.stdout and outcome.stderr == ""
    informed = living("wait", program=service, asked=True, debug_dir=builds)
    assert "held by ledger\n" in output_of(informed.heap_command())
