"""Code that is mapped twice, has been moved, or comes from a file with no path."""

import shutil
import socket
import tempfile
from pathlib import Path
from signal import SIGSEGV

import pytest

from harness import Process, elf, marker, run, wait_until
from harness.living import every_way
from harness.sandbox import UNPRIVILEGED

WAYS = ["memfd", "deleted", "fexecve", "dlmopen", "remapped", "moved", "moved_to_file"]


@pytest.fixture
def host(compiler):
    return compiler.build("names/host.c")


@pytest.fixture
def place(shared_directory):
    """Open to every user, and short enough for a socket's name."""
    path = Path(tempfile.mkdtemp(dir=shared_directory))
    path.chmod(0o777)
    return path


@pytest.fixture
def guest(compiler, place):
    return shutil.copy(compiler.build_library("names/guest.c"), place)


@pytest.fixture
def other_guest(compiler):
    return compiler.build_library("names/guest.c", "-O0")


def assert_named(report, thread, line):
    frames = thread.frames[thread.functions.index("guest_entry") - 1:][:3]
    assert [frame.function for frame in frames] == ["guest_inner", "guest_entry", "main"]
    assert (frames[0].place, frames[2].place) == (marker(line), marker("host_call"))
    assert [frame.trust for frame in frames[1:]] == ["cfi", "cfi"]
    assert not report.notes_with("file-changed")


def assert_crashed_in_guest(outcome):
    report = outcome.died_of(SIGSEGV)
    assert_named(report, report.crashed, "guest_fault")
    return report


@pytest.mark.sanitized
@pytest.mark.parametrize("way", WAYS)
def test_a_crash_has_names_and_lines(inquest, host, guest, way):
    build_id = elf.build_id(guest)
    report = assert_crashed_in_guest(run(inquest.wrap(host, way, guest, "crash", format="json")))
    assert report.image_of(report.crashed.frames[0]).build_id == build_id


@pytest.mark.parametrize("way", ["remapped", "moved", "moved_to_file"])
@pytest.mark.parametrize("flag", ["-fuse-ld=lld", "-Wl,-z,noseparate-code"])
def test_code_may_share_its_pages_with_the_header(inquest, compiler, host, way, flag):
    guest = compiler.build_library("names/guest.c", flag)
    report = assert_crashed_in_guest(run(inquest.wrap(host, way, guest, "crash", format="json")))
    assert report.image_of(report.crashed.frames[0]).path == str(guest)


@every_way
@pytest.mark.parametrize("loading", ["memfd", "deleted", "fexecve", "dlmopen", "remapped"])
def test_a_dump_has_names_and_lines(living, host, guest, loading, way):
    report = living(loading, guest, "wait", program=host, **way).dump()
    assert_named(report, report.threads[0], "guest_wait")


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build ID", "none"])
def test_a_memfd_of_the_same_name_is_passed_over(inquest, compiler, host, other_guest, flags):
    guest = compiler.build_library("names/guest.c", *flags)
    assert_crashed_in_guest(
        run(inquest.wrap(host, "memfd", guest, "crash", other_guest, format="json")))


def test_another_file_under_the_same_descriptor_is_refused(inquest, host, guest, other_guest):
    command = inquest.wrap(host, "swapped", guest, "crash", other_guest, format="json")
    report = run(command).died_of(SIGSEGV)
    assert [(frame.function, frame.line) for frame in report.crashed.frames[:2]] == [
        (None, None), ("guest_entry", None)]
    assert report.notes_with("file-changed")


def test_a_process_that_cannot_be_traced_still_lends_its_memfd(public_inquest, host, guest):
    command = public_inquest.wrap(host, "undumpable", guest, "crash", format="json")
    assert_crashed_in_guest(run(command, **UNPRIVILEGED))


def accepts(path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as probe:
        return probe.connect_ex(str(path)) == 0


@pytest.mark.parametrize("way", ["memfd", "undumpable", "deleted", "fexecve", "remapped"])
def test_the_daemon_has_names_and_lines(public_inquest, host, guest, place, way):
    with Process([public_inquest.command, "serve", f"--socket={place}/s"], **UNPRIVILEGED):
        wait_until(lambda: accepts(place / "s"))
        command = public_inquest.wrap(host, way, guest, "crash", format="json", socket=place / "s",
                                      backtracer="/bin/false")
        assert_crashed_in_guest(run(command, **UNPRIVILEGED))
