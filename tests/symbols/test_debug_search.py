"""Debug files that are not where a package would put them: in a plain directory, or on a server."""

import json
import os
import re
import select
import socket
import urllib.request
from contextlib import contextmanager
from signal import SIGSEGV

import pytest

from harness import Process, Report, output_of, run, wait_until
from harness.workshop import SPLIT_OFF, build, calls_in, expected_calls, own_frames

NAMES = ["settle", "pay", "main"]
# The shared file's recorded path leads nowhere, as on any machine but the builder's.
DWZ = "cp app twin && dwz -m shared -M /nonexistent/shared app twin"


def functions_in(report):
    return [frame.function for frame in own_frames(report)]


def show_elsewhere(workshop, *flags, env=None):
    """Crashes with no symbols at hand, and shows that report once the program is gone."""
    report = workshop.crash(debug_dir="")
    assert functions_in(report) == [None] * len(NAMES)
    workshop.app.unlink()
    saved = workshop.directory / "report.json"
    saved.write_text(json.dumps(report))
    command = [workshop.inquest.command, "show", "--format=json", *flags, saved]
    return Report.only_one_in(output_of(command, env=env))


@pytest.mark.sanitized
def test_a_directory_may_hold_anything_under_any_name(workshop):
    workshop.shell(build("-O1"), "mkdir -p debug/v2/x86 store", "mv app debug/app",
                   build(), DWZ, "cp app store/artifact-7", "mv shared debug/v2/common",
                   "ln -s ../../../store debug/v2/x86/latest", "ln -s .. debug/v2/loop",
                   "strip -g -o debug/names-only app", "strip app", "cp app debug/stripped",
                   "mkfifo debug/fifo", "touch debug/empty", "head -c 99 app >debug/cut")
    shown = show_elsewhere(workshop, "--debug-dir", workshop.directory / "debug")
    workshop.shell("cp debug/stripped app")
    crashed = workshop.crash()
    assert calls_in(crashed) == calls_in(shown) == expected_calls()
    assert not crashed.notes


@pytest.mark.sanitized
def test_a_copy_with_only_a_symbol_table_gives_names(workshop):
    workshop.shell(build(), "mkdir debug", "strip -g -o debug/copy app", "strip app")
    assert functions_in(workshop.crash()) == NAMES


@pytest.mark.sanitized
def test_the_right_package_is_found_in_a_subdirectory(workshop):
    workshop.shell(build("-O1 -gsplit-dwarf -gdwarf-4"), "dwp -e app", "mkdir debug",
                   "mv app.dwp debug",
                   build("-O2 -gsplit-dwarf -gdwarf-4"), "dwp -e app", "rm *.dwo",
                   "mkdir -p debug/v2", "cp app debug/v2", "mv app.dwp debug/v2", "strip app")
    assert calls_in(workshop.crash()) == expected_calls()


@pytest.mark.parametrize("entries, depth", [(20000, 1), (0, 17)], ids=["wide", "deep"])
def test_a_crawl_stops_at_its_limits_and_says_so(workshop, entries, depth):
    folder = "debug" + "/down" * depth
    workshop.shell(build(), SPLIT_OFF, f"mkdir -p {folder}", f"mv app.debug {folder}")
    for number in range(entries):
        os.link(workshop.directory / "app", workshop.directory / f"debug/{number}")
    report = workshop.crash(deadline="25s")
    assert functions_in(report) == [None] * len(NAMES)
    assert "narrow debug-dir" in report.notes_with("debug-info-limit")[0]


def test_by_default_nothing_is_crawled_or_downloaded(workshop, silent_server):
    workshop.shell(build(), "strip app")
    log = workshop.directory / "calls"
    strace = ["strace", "-f", "-o", log, "-e", "trace=openat,socket"]
    environment = client_of(workshop, silent_server.getsockname()[1])
    run([*strace, *workshop.inquest.wrap(workshop.app, format="json")],
        env=environment).died_of(SIGSEGV)
    calls = log.read_text()
    assert "/usr/lib/debug/.build-id/" in calls
    assert not re.search(r'/usr/lib/debug.*O_DIRECTORY|libdebuginfod|AF_INET', calls)
    show_elsewhere(workshop, env=environment)
    assert not has_caller(silent_server)


@pytest.fixture
def silent_server():
    """The kernel completes connections to it, and nobody ever answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener


def has_caller(listener):
    return bool(select.select([listener], [], [], 0)[0])


def client_of(workshop, port):
    return {"DEBUGINFOD_URLS": f"http://127.0.0.1:{port}",
            "DEBUGINFOD_CACHE_PATH": str(workshop.directory / "cache")}


@contextmanager
def debuginfod(compiler, folder):
    """Debian's server, once it has scanned `folder`. Yields its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def has_scanned():
        try:
            metrics = opener.open(f"http://127.0.0.1:{port}/metrics").read().decode()
        except OSError:
            return False
        scanned = re.search(r'scanned_files_total\{source="file"\} (\d+)', metrics)
        return (scanned and int(scanned[1]) >= len(list(folder.iterdir()))
                and 'thread_busy{role="scan"} 0' in metrics)

    command = ["debuginfod", "-F", "-c1", "-C2", "-d:memory:", f"-p{port}", folder]
    with Process(command, env={"LD_PRELOAD": str(compiler.build_library("loopback_only.c"))}):
        wait_until(has_scanned)
        yield port


@pytest.mark.sanitized
def test_debuginfod_serves_a_crash_and_show(workshop, compiler):
    workshop.shell(build(), DWZ, SPLIT_OFF, "mkdir served", "mv app.debug shared served")
    with debuginfod(compiler, workshop.directory / "served") as port:
        client = client_of(workshop, port)
        report = workshop.crash(env={**client, "DEBUGINFOD_VERBOSE": "1"}, debuginfod="yes",
                                deadline="25s")
        assert calls_in(report) == expected_calls()
        assert not report.notes  # though it was asked for libc too, and lacks it
        assert len([file for file in workshop.directory.glob("cache/*/debuginfo")
                    if file.stat().st_size]) == 2

        at_home = {"DEBUGINFOD_URLS": client["DEBUGINFOD_URLS"], "HOME": str(workshop.directory)}
        shown = show_elsewhere(workshop, "--debuginfod=yes", env=at_home)
        assert calls_in(shown) == expected_calls()


@pytest.mark.sanitized
def test_a_silent_server_leaves_names_on_time(workshop, silent_server):
    workshop.shell(build(), "strip -g app")
    report = workshop.crash(env=client_of(workshop, silent_server.getsockname()[1]),
                            debuginfod="yes", debug_dir="/usr/lib/debug", deadline="4s")
    assert has_caller(silent_server)
    assert functions_in(report) == NAMES
    assert report.crashed.frame("__libc_start_main").line
    assert "half of the deadline" in report.notes_with("debuginfod")[0]
    assert not list(workshop.directory.glob("cache/*/debuginfo"))  # that would mean "no such file"


@pytest.mark.parametrize("change, cause", [
    ({"DEBUGINFOD_URLS": None}, "DEBUGINFOD_URLS is not set"),
    ({"DEBUGINFOD_CACHE_PATH": "/dev/null/cache"}, "/dev/null/cache cannot be written"),
    ({"DEBUGINFOD_CACHE_PATH": None, "HOME": "/nonexistent/home"}, "cannot be written"),
    ({}, "Connection refused"),
])
@pytest.mark.sanitized
def test_what_debuginfod_lacks_is_named(workshop, change, cause):
    workshop.shell(build(), "strip -g app")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        client = {**client_of(workshop, closed.getsockname()[1]), **change}
        report = workshop.crash(env={key: value for key, value in client.items() if value},
                                debuginfod="yes", deadline="25s")
    assert functions_in(report) == NAMES
    [note] = report.notes_with("debuginfod")
    assert cause in note


@pytest.mark.sanitized
def test_an_unusable_libdebuginfod_is_named(workshop, silent_server):
    workshop.shell(build(), "strip app", "touch libdebuginfod.so.1")
    client = client_of(workshop, silent_server.getsockname()[1])
    shown = show_elsewhere(workshop, "--debuginfod=yes",
                           env={**client, "LD_LIBRARY_PATH": str(workshop.directory)})
    assert "libdebuginfod cannot be loaded" in shown.notes_with("debuginfod")[0]
