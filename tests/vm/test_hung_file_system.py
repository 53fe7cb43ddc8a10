"""A descriptor on a FUSE file system that hangs leaves its holder beyond the reach of SIGKILL."""

import contextlib
import os
import re
import socket
from pathlib import Path
from signal import SIGTERM
from subprocess import DEVNULL

from harness import Process, wait_until
from hung_file import HungFile
from service import AS_NOBODY, PROGRAM, Service, assert_full_crash_report

ONE_USERS_WORKERS = 16


def hand_over(file, address):
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    wait_until(lambda: connection.connect_ex(str(address)) == 0)
    descriptor = os.open(file, os.O_WRONLY)
    socket.send_fds(connection, [b"x"], [descriptor])
    os.close(descriptor)
    return connection


def test_daemon_serves_others_and_stops(inquest, shared_directory, tmp_path):
    address = shared_directory / "socket"
    serve = [inquest.command, "serve", f"--socket={address}", "--deadline=30s"]
    # Its stuck workers would keep a pipe open.
    with Process(serve, stdout=DEVNULL, stderr=DEVNULL, timeout=300) as daemon, \
            HungFile(tmp_path / "file") as file, contextlib.ExitStack() as stack:
        for _ in range(2 * ONE_USERS_WORKERS + 1):
            stack.enter_context(hand_over(file.path, address))
        wait_until(lambda: len(file.victims) >= ONE_USERS_WORKERS)

        options = f"format=json,socket={address},backtracer=/bin/false"
        with Service(inquest, [*AS_NOBODY, *inquest.preload(PROGRAM, "threads=2",
                                                            options=options)]) as other:
            other.wait_for_output()
            assert_full_crash_report(other.crash(), threads=2)

        daemon.send(SIGTERM)
        assert daemon.finish().status == 0
        assert len(file.victims) == ONE_USERS_WORKERS
        for worker in file.victims:
            assert re.search(r"State:\t[SD]", Path(f"/proc/{worker}/status").read_text())
