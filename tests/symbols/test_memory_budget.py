"""`max-memory`, as given and as worked out from stand-ins for the cgroup files."""

import struct
import tempfile
from pathlib import Path
from signal import SIGSEGV

import pytest

from harness import marker, output_of, run

MIB = 1 << 20
V1_UNLIMITED = 0x7FFFFFFFFFFFF000


@pytest.fixture(scope="session")
def ballast(compiler, shared_directory):
    """A program whose one DWARF unit is padded to 24 MiB, and then compressed."""
    directory = Path(tempfile.mkdtemp(dir=shared_directory))
    directory.chmod(0o755)
    program, unit = directory / "ballast", directory / "unit"
    output_of(["objcopy", f"--dump-section=.debug_info={unit}", compiler.build("nested.cc"),
               program])
    body = unit.read_bytes()[4:].ljust(24 * MIB, b"\0")
    unit.write_bytes(struct.pack("I", len(body)) + body)
    output_of(["objcopy", f"--update-section=.debug_info={unit}", program])
    output_of(["objcopy", "--compress-debug-sections", program])
    unit.unlink()
    return program


def assert_fits(outcome, fits):
    report = outcome.died_of(SIGSEGV, incomplete=not fits)
    top = report.crashed.frames[0]
    assert top.function == ("outer::store" if fits else "main")
    if fits:
        assert top.place == marker("nested_store")
    else:
        assert top.line is None
        assert any("ballast" in text for text in report.notes_with("symbols-memory"))


@pytest.mark.parametrize("size, fits", [("1", False), ("16MiB", False), ("1g", True),
                                        ("none", True)])
def test_a_given_size(inquest, ballast, size, fits):
    assert_fits(run(inquest.wrap(ballast, format="json", max_memory=size)), fits)


def test_a_small_budget_bounds_the_frames(crash):
    steps = "with_workers=2", "at_depth=50000", "null_write"
    report = crash(*steps, max_memory="4M", limit="none").died_of(SIGSEGV, incomplete=True)
    assert 64 <= len(report.crashed.frames) < 10000
    assert "for lack of memory" in report.notes_with("memory")[0]
    assert len(report.threads_in("worker_main")) == 2


def test_no_budget_at_all_leaves_the_crashed_thread(crash):
    report = crash("with_workers=2", "null_write", max_memory="1").died_of(SIGSEGV, incomplete=True)
    assert report.crashed.passes_through("null_write", "main")
    assert [len(thread.frames) for thread in report.threads[1:]] == [0, 0]
    assert "the last 2 threads" in report.notes_with("memory")[0]


def v2(path, used, limit="max", high="max", **statistics):
    return {f"{path}/memory.max": limit, f"{path}/memory.high": high,
            f"{path}/memory.current": used, f"{path}/memory.stat": lines(statistics)}


def v1(path, used, limit=V1_UNLIMITED, **statistics):
    return {f"memory/{path}/memory.limit_in_bytes": limit,
            f"memory/{path}/memory.usage_in_bytes": used,
            f"memory/{path}/memory.stat": lines(statistics)}


def lines(statistics):
    return "\n".join(f"{key} {value}" for key, value in statistics.items())


LIMIT, NEARLY, CACHE = 1024 * MIB, 1010 * MIB, 500 * MIB
IN_V2, IN_V1 = "0::/pod/app\n", "5:cpu:/\n4:memory:/pod/app\n0::/\n"
CGROUPS = {
    "nothing mounted": (IN_V2, {}, True),
    "v2 unlimited": (IN_V2, v2("pod/app", NEARLY), True),
    "v2 roomy": (IN_V2, v2("pod/app", MIB, LIMIT), True),
    "v2 tight": (IN_V2, v2("pod/app", NEARLY, LIMIT), False),
    "v2 over its high": (IN_V2, v2("pod/app", LIMIT, high=NEARLY), False),
    "v2 tight parent": (IN_V2, {**v2("pod/app", MIB, LIMIT), **v2("pod", NEARLY, LIMIT)}, False),
    "v2 tight sibling": (IN_V2, v2("pod/other", NEARLY, LIMIT), True),
    "v2 cache": (IN_V2, v2("pod/app", NEARLY, LIMIT, inactive_file=0, active_file=CACHE), True),
    "v2 dirty": (IN_V2, v2("pod/app", NEARLY, LIMIT, active_file=CACHE, file_dirty=CACHE), False),
    "v2 tmpfs": (IN_V2, v2("pod/app", NEARLY, LIMIT, file=CACHE, shmem=CACHE), False),
    "v2 namespace": ("0::/\n", v2(".", NEARLY, LIMIT), False),
    "v2 no proc": (None, v2(".", NEARLY, LIMIT), False),
    "v1 unlimited": (IN_V1, v1("pod/app", NEARLY), True),
    "v1 tight": (IN_V1, v1("pod/app", NEARLY, LIMIT), False),
    "v1 cache": (IN_V1, v1("pod/app", NEARLY, LIMIT, total_inactive_file=CACHE), True),
    "v1 own group at the root": (IN_V1, v1(".", NEARLY, LIMIT), False),
    "v1 no proc": (None, v1(".", NEARLY, LIMIT), False),
}


@pytest.mark.parametrize("membership, files, fits", CGROUPS.values(), ids=CGROUPS)
def test_auto(sandbox, public_inquest, ballast, membership, files, fits):
    root = Path(tempfile.mkdtemp(dir=sandbox.directory))
    root.chmod(0o755)
    (root / "proc/self").mkdir(parents=True)
    (root / "cgroup").mkdir()
    if membership:
        (root / "proc/self/cgroup").write_text(membership)
    for name, content in files.items():
        (root / "cgroup" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "cgroup" / name).write_text(f"{content}\n")
    binds = ["--ro-bind", root / "proc", "/proc", "--ro-bind", root / "cgroup", "/sys/fs/cgroup"]
    assert_fits(sandbox.run(public_inquest.preload(ballast), bwrap=binds), fits)
