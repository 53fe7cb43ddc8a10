"""`inquest serve`: reports where no backtracer can be started, from a daemon that trusts nobody."""

import contextlib
import fcntl
import os
import re
import select
import shutil
import socket
import struct
import tempfile
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGSEGV, SIGSTOP, SIGTERM

import pytest
import seccomp

from harness import ROOT, Process, Report, marker, output_of, run, wait_until
from harness.machine import TIMEOUT
from harness.process import children_of
from harness.sandbox import NOBODY, UNPRIVILEGED, filter_step

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="needs a second user, so must run as root")
NO_BACKTRACER = {"backtracer": "/bin/false"}
WORKERS_MAX = 32


@pytest.fixture
def place(shared_directory):
    """Open to every user, and short enough for a socket's name."""
    path = Path(tempfile.mkdtemp(dir=shared_directory))
    path.chmod(0o777)
    return path


def accepts(path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as probe:
        return probe.connect_ex(str(path)) == 0


def has_exited(child):
    return os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


@pytest.fixture
def serve(public_inquest, place):
    with contextlib.ExitStack() as stack:
        def start(*flags, before=(), **popen):
            argv = [*before, public_inquest.command, "serve", f"--socket={place}/s", *flags]
            daemon = stack.enter_context(Process(argv, timeout=120, **popen))
            wait_until(lambda: accepts(place / "s"))
            return daemon
        yield start


@pytest.fixture
def client(public_inquest, crasher, place):
    def argv(*steps, program=crasher, **options):
        return public_inquest.wrap(program, *steps, "null_write",
                                   **{"format": "json", "socket": place / "s", **options})
    return argv


def stop(daemon):
    daemon.send(SIGTERM)
    outcome = daemon.finish()
    assert outcome.status == 0
    return outcome


def assert_full(outcome, by_daemon=True):
    report = outcome.died_of(SIGSEGV)
    assert report.crashed.frames[0].place == marker("null_write")
    assert bool(report.notes_with("no-daemon")) != by_daemon
    return report


def test_reports_have_their_clients_labels_and_their_own_ids(serve, client, place):
    daemon = serve(f"--json-to={place}/copies")
    reports = [assert_full(run(client(service=name, **NO_BACKTRACER))) for name in "ab"]
    stop(daemon)
    assert [report.service for report in reports] == ["a", "b"] and reports[0].id != reports[1].id
    copies = Report.all_in((place / "copies").read_text())
    assert {(each.id, each.service) for each in copies} == {(r.id, r.service) for r in reports}


@pytest.mark.sanitized
def test_the_report_reaches_the_client_and_the_daemon_keeps_a_copy(serve, client, place):
    (place / "copies").mkdir()
    daemon = serve(f"--json-to={place}/copies", "--keep=2")
    pids = [assert_full(run(client("with_workers=2", **NO_BACKTRACER))).process.pid
            for _ in range(2)]
    friendly = run(client("with_workers=2", format="text", preset="friendly", **NO_BACKTRACER))
    assert friendly.status == -SIGSEGV and friendly.stderr.count("*** inquest: ") == 2
    stop(daemon)
    copies = [Report.only_one_in(path.read_text()) for path in sorted(place.glob("copies/*"))]
    assert [copy.process.pid for copy in copies] == [pids[1], friendly.pid]
    assert len(copies[1].threads) == 3
    assert not (place / "s").exists()


def test_the_doctor_leaves_no_copy(serve, public_inquest, place):
    (place / "copies").mkdir()
    daemon = serve(f"--json-to={place}/copies")
    outcome = run([public_inquest.command, "doctor", f"--socket={place}/s"])
    assert outcome.status == 0 and "no-daemon" not in outcome.stdout
    stop(daemon)
    assert not list(place.glob("copies/*"))


@pytest.mark.parametrize("syscall", ["execve", "clone"])
def test_where_seccomp_kills_for_starting_a_process(serve, client, place, syscall):
    serve()
    assert_full(run(client(filter_step(place, seccomp.KILL_PROCESS, syscall))))


def test_under_a_hard_process_limit(serve, client):
    serve()
    assert_full(run(client("with_no_process_allowed"), **UNPRIVILEGED))


def test_an_image_with_only_the_hook_in_namespaces_of_its_own(
        serve, public_inquest, crasher, place, sandbox):
    (place / "symbols").mkdir()
    shutil.copy(crasher, place / "symbols")
    output_of(["strip", "-o", place / "service", crasher])
    serve(f"--debug-dir={place}/symbols", **UNPRIVILEGED)
    binds = {place / "service": "/service", public_inquest.hook: "/hook.so", place / "s": "/s"}
    for word in output_of(["ldd", crasher]).split():
        if word.startswith("/"):
            binds[word] = word
    outcome = run(["bwrap", "--unshare-all", "--as-pid-1", "--uid", "1234", "--cap-drop", "ALL",
                   *(word for pair in binds.items() for word in ("--ro-bind", *pair)),
                   "--setenv", "LD_PRELOAD", "/hook.so", "--setenv", "INQUEST",
                   "format=json,socket=/s", "/service", "with_workers=2", "null_write"],
                  cwd=place, **UNPRIVILEGED)
    assert outcome.status == 128 + SIGSEGV
    assert outcome.report.process.pid == 1 and len(outcome.report.threads) == 3
    assert outcome.report.crashed.frames[0].place == marker("null_write")


@needs_root
def test_memory_goes_only_to_a_trusted_user(serve, client):
    serve(**UNPRIVILEGED)
    assert "socket-uid" in assert_full(run(client()), by_daemon=False).notes_with("no-daemon")[0]
    assert_full(run(client(socket_uid=NOBODY, **NO_BACKTRACER)))
    assert_full(run(client(**NO_BACKTRACER), **UNPRIVILEGED))


def test_no_path_that_a_client_names_is_opened(serve, client, crasher, place):
    (own := place / "clients-own").mkdir()
    output_of(["objcopy", "--only-keep-debug", crasher, own / "service.debug"])
    output_of(["objcopy", "--strip-debug", "--add-gnu-debuglink=service.debug", crasher, "service"],
              cwd=own)
    tracer = serve(before=["strace", "-f", "-e", "trace=%file", "-o", place / "trace"])
    outcome = run(client(program=own / "service", debug_dir=own, cache=own, source="yes",
                         json_to=own / "copy.json", **NO_BACKTRACER))
    assert outcome.died_of(SIGSEGV).crashed.functions[0] == "null_write"
    assert Report.only_one_in((own / "copy.json").read_text()).process.pid == outcome.pid
    os.kill(children_of(tracer.pid)[0], SIGTERM)
    tracer.finish()
    trace = (place / "trace").read_text()
    assert "/usr/lib/debug" in trace and f'"{own}' not in trace


@needs_root
def test_a_client_cannot_have_others_reports_pruned(serve, client, place):
    serve()
    (reports := place / "reports").mkdir(mode=0o777)
    reports.chmod(0o1777)
    (roots := reports / "inquest-20200101T000000.000Z-1.json").touch()
    for _ in range(3):
        assert run(client(output_to=reports, keep=1, **NO_BACKTRACER), **UNPRIVILEGED).status \
            == -SIGSEGV
    assert roots.exists() and len(list(reports.iterdir())) == 2


def with_the_units_capabilities():
    unit = (ROOT / "packaging/inquest.service").read_text()
    names = re.search(r"^CapabilityBoundingSet=(.*)", unit, re.M)[1].lower().split()
    kept = "".join(name.replace("cap_", ",+") for name in names)
    return ["setpriv", "--no-new-privs", f"--bounding-set=-all{kept}"]


@needs_root
@pytest.mark.parametrize("before", [[], with_the_units_capabilities()], ids=["root", "unit"])
@pytest.mark.parametrize("stream, options", [
    ("stderr", {}), ("stdout", {"output_to": "stdout"}), ("stdout", {"json_to": "stdout"}),
    ("stderr", {"output_to": "/missing/log"})], ids=str)
def test_a_report_to_a_socket_is_in_the_clients_own_name(serve, client, before, stream, options):
    serve(before=before)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        outcome = run(client(**options, **NO_BACKTRACER), **{stream: theirs}, **UNPRIVILEGED)
        assert outcome.status == -SIGSEGV
        text, [(_, _, sender)], *_ = ours.recvmsg(1 << 20, 64)
    assert b"null_write" in text
    assert struct.unpack("3i", sender) == (outcome.pid, NOBODY, NOBODY)


def test_a_long_line_to_a_socket_is_one_write(serve, client):
    """Between two, another process's line could land inside the report."""
    serve()
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
    with ours, theirs:
        argv = client("with_workers=20", **NO_BACKTRACER)
        assert run(argv, stderr=theirs, **UNPRIVILEGED).status == -SIGSEGV
        text = ours.recv(1 << 20).decode()
    assert len(text) > 8192 and len(Report.only_one_in(text).threads) == 21


@needs_root
def test_a_client_cannot_forge_a_fault_in_its_worker(serve, place):
    daemon = serve()
    wait_until(lambda: not children_of(daemon.pid))
    idle = ("import socket, time; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET); "
            "s.connect('s'); s.recv(64); print('ready', flush=True); time.sleep(30)")
    with Process(["/usr/bin/python3", "-c", idle], **{**UNPRIVILEGED, "cwd": place}) as idler:
        idler.wait_for_output()
        worker = max(children_of(daemon.pid))
        run(["sh", "-c", f"kill -SEGV {worker}"], **UNPRIVILEGED)
        assert worker in children_of(daemon.pid)


def test_200_crashes_at_once(serve, client, place):
    serve()
    (place / "reports").mkdir()
    argv = client("after_stdin_ends", output_to=place / "reports", symbolicate="fast",
                  deadline="25s", **NO_BACKTRACER)
    reader, writer = os.pipe()
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(Process(argv, stdin=reader, timeout=100)) for _ in range(200)]
        os.close(reader)
        os.close(writer)
        wait_until(lambda: len(list(place.glob("reports/*"))) == 200)
        assert [process.finish().status for process in crowd] == [-SIGSEGV] * 200
    reports = [Report.only_one_in(path.read_text()) for path in place.glob("reports/*")]
    assert [report.crashed.functions[0] for report in reports] == ["null_write"] * 200


def test_without_an_answer_the_hook_spawns(serve, client):
    assert_full(run(client()), by_daemon=False)
    daemon = serve()
    daemon.send(SIGSTOP)
    assert_full(run(client()), by_daemon=False)
    daemon.send(SIGKILL)
    daemon.finish()
    assert_full(run(client()), by_daemon=False)
    serve()  # on the stale socket
    assert_full(run(client(**NO_BACKTRACER)))


def test_a_daemon_that_dies_in_mid_report(client, place):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(place / "s"))
        listener.listen()
        with Process(client()) as process:
            with listener.accept()[0] as connection:
                connection.send((7).to_bytes(8, "little"))  # is ready
                assert connection.recv(64).startswith(b"INST")
                connection.send((3).to_bytes(8, "little"))  # asks for the threads
                assert connection.recv(1 << 16)
            assert_full(process.finish(), by_daemon=False)


@pytest.mark.sanitized
def test_idle_and_garbled_clients_are_capped_and_dropped(serve, client, place):
    daemon = serve("--deadline=1s")
    with contextlib.ExitStack() as stack:
        idlers = [stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
                  for _ in range(WORKERS_MAX + 8)]
        for idler in idlers:
            idler.connect(str(place / "s"))
        idlers[0].send(b"GET / HTTP/1.1\r\n\r\n")
        counts = []

        def all_have_come_and_gone():
            counts.append(len(children_of(daemon.pid)))
            return counts[-1] == 0 < max(counts)
        wait_until(all_have_come_and_gone)
        assert max(counts) <= WORKERS_MAX
        assert {(len(idler.recv(64)), idler.recv(64)) for idler in idlers} == {(8, b"")}
    assert_full(run(client(**NO_BACKTRACER)))
    assert "wrong magic number" in stop(daemon).stderr


@needs_root
def test_one_user_cannot_take_every_worker(serve, client, place):
    daemon = serve()
    with contextlib.ExitStack() as stack:
        for _ in range(3 * WORKERS_MAX):
            idler = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            idler.connect(str(place / "s"))
        wait_until(lambda: len(children_of(daemon.pid)) >= WORKERS_MAX // 2)
        # Its own idle workers give up only after five seconds.
        assert_full(run(client(deadline="4s", **NO_BACKTRACER), **UNPRIVILEGED))
        wait_until(lambda: len(children_of(daemon.pid)) == WORKERS_MAX // 2)


def send_a_socket_that_lingers(connection):
    """Its last close waits ten minutes for a peer that does not read. Returns that peer."""
    with socket.create_server(("127.0.0.1", 0)) as listener, \
            socket.create_connection(listener.getsockname()) as lingering:
        lingering.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                lingering.send(bytes(1 << 16))
        lingering.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("2i", 1, 600))
        socket.send_fds(connection, [b"x"], [lingering.fileno()])
        return listener.accept()[0]


def connect_to(place):
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    connection.settimeout(TIMEOUT)
    connection.connect(str(place / "s"))
    return connection


def suspend(pid):
    os.kill(pid, SIGSTOP)
    wait_until(lambda: "State:\tT" in Path(f"/proc/{pid}/status").read_text())


@pytest.fixture
def idle_daemon(serve, place):
    """It has no worker, and no connection that it has yet to accept."""
    daemon = serve("--deadline=100s")
    with connect_to(place) as last:
        assert last.recv(64)
    wait_until(lambda: not children_of(daemon.pid))
    return daemon


def test_a_descriptor_that_is_slow_to_close_does_not_stall_it(idle_daemon, place):
    """It finds the signal and the client at once, so the last close is that of its listener."""
    suspend(idle_daemon.pid)
    with connect_to(place) as connection, send_a_socket_that_lingers(connection):
        idle_daemon.send(SIGTERM)
        idle_daemon.send(SIGCONT)
        wait_until(lambda: has_exited(idle_daemon.pid))
    assert idle_daemon.finish().status == 0


def test_nor_does_a_slow_descriptor_from_a_client_that_waits_for_a_worker(idle_daemon, place):
    """The user's workers are suspended, so none comes free to take the last close upon itself."""
    descriptors = Path(f"/proc/{idle_daemon.pid}/fd")
    own_count = len(os.listdir(descriptors))
    with contextlib.ExitStack() as stack:
        workers = set()
        for _ in range(WORKERS_MAX // 2):
            assert stack.enter_context(connect_to(place)).recv(64)
            [worker] = set(children_of(idle_daemon.pid)) - workers
            suspend(worker)
            workers.add(worker)
        wait_until(lambda: len(os.listdir(descriptors)) == own_count)
        waiting = stack.enter_context(connect_to(place))
        wait_until(lambda: len(os.listdir(descriptors)) == own_count + 1)
        stack.enter_context(send_a_socket_that_lingers(waiting))
        idle_daemon.send(SIGTERM)
        wait_until(lambda: not (place / "s").exists())
        for worker in workers:
            os.kill(worker, SIGKILL)
        wait_until(lambda: has_exited(idle_daemon.pid))
    assert idle_daemon.finish().status == 0


def test_it_stops_without_waiting_for_a_child_that_it_inherited(serve):
    """As from an entry point that starts something in the background, and then executes it."""
    daemon = serve(before=["sh", "-c", 'sleep 100 >/dev/null 2>&1 & exec "$@"', "sh"])
    wait_until(lambda: len(children_of(daemon.pid)) == 1)
    [sleeper] = children_of(daemon.pid)
    try:
        daemon.send(SIGTERM)
        wait_until(lambda: has_exited(daemon.pid))
    finally:
        os.kill(sleeper, SIGKILL)
    assert daemon.finish().status == 0


def test_a_worker_that_is_stopped_is_killed_on_time(serve, place):
    daemon = serve("--deadline=500ms")
    wait_until(lambda: not children_of(daemon.pid))
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as idler:
        idler.settimeout(10)
        idler.connect(str(place / "s"))
        assert idler.recv(64)
        os.kill(max(children_of(daemon.pid)), SIGSTOP)
        daemon.send(SIGTERM)
        assert idler.recv(64) == b""
    assert daemon.finish().status == 0


def test_a_stalled_copy_does_not_hold_up_the_client(serve, client, place):
    os.mkfifo(place / "copies")
    with open(place / "copies", "r+b", buffering=0) as pipe:
        pipe.write(bytes(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)))
        serve(f"--json-to={place}/copies")
        outcome = run(client(deadline="20s", **NO_BACKTRACER))
        assert_full(outcome)
        pipe.read(fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ))
        assert select.select([pipe], [], [], 5)[0]
        assert Report.only_one_in(pipe.readline().decode()).process.pid == outcome.pid


@pytest.mark.parametrize("destination, flags, cause", [
    ("missing/copies", [], "No such file"),
    ("missing", ["--keep=5"], "--keep needs a directory"),
])
def test_it_refuses_to_start_if_it_could_not_keep_copies(public_inquest, place, destination, flags,
                                                         cause):
    outcome = run([public_inquest.command, "serve", f"--socket={place}/s",
                   f"--json-to={place}/{destination}", *flags])
    assert outcome.status == 1 and cause in outcome.stderr
    assert not list(place.iterdir())


def test_it_refuses_a_path_that_is_in_use(serve, public_inquest, place):
    serve()
    (place / "file").write_text("precious")
    for name, cause in ("s", "another process is serving"), ("file", "other than a socket"):
        outcome = run([public_inquest.command, "serve", "--socket", place / name])
        assert outcome.status == 1 and cause in outcome.stderr
    assert accepts(place / "s") and (place / "file").read_text() == "precious"
    assert run([public_inquest.command, "serve"]).status == 2


def test_variables_are_read_if_the_client_allows(serve, client):
    serve()
    for wanted, is_shown in (("all", True), ("no", False)):
        report = assert_full(run(client(variables=wanted, **NO_BACKTRACER)))
        assert ("argc" in report.crashed.frame("main").value_of) == is_shown
