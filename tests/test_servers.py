"""Debian's redis-server and nginx, on UNIX sockets, at work and crashing."""

import os
import socket
import tempfile
from pathlib import Path
from signal import SIGSEGV, SIGTERM

from harness import Process, Report, wait_until

NGINX_CONFIGURATION = """
daemon off;
pid nginx.pid;
worker_processes 2;
events {{}}
http {{
    access_log off;
    client_body_temp_path .; fastcgi_temp_path .; proxy_temp_path .;
    scgi_temp_path .; uwsgi_temp_path .;
    server {{ listen unix:{socket}; return 200 "worker $pid"; }}
}}
"""


def ask(path, request):
    """Everything that the server says before it closes the connection."""
    with socket.socket(socket.AF_UNIX) as connection:
        wait_until(lambda: connection.connect_ex(str(path)) == 0)
        connection.settimeout(30)
        connection.sendall(request.encode())
        return connection.makefile().read()


def start_redis(inquest, directory):
    return Process(inquest.preload("redis-server", "--port", 0, "--unixsocket", "socket",
                                   "--enable-debug-command", "yes", "--crash-memcheck-enabled",
                                   "no"), cwd=directory)


def test_healthy_redis(inquest, shared_directory):
    directory = Path(tempfile.mkdtemp(dir=shared_directory))
    with start_redis(inquest, directory) as redis:
        assert "\nvalue\n" in ask(directory / "socket", "SET k value\nGET k\nBGSAVE\nQUIT\n")
        redis.wait_for_output("Background saving terminated with success")
        redis.send(SIGTERM)
        outcome = redis.finish()
    assert (outcome.status, outcome.stderr) == (0, "")


def test_crashing_redis(inquest, shared_directory):
    directory = Path(tempfile.mkdtemp(dir=shared_directory))
    with start_redis(inquest, directory) as redis:
        # It answers before its background threads have had a CPU. Each names itself once it runs.
        wait_until(lambda: sum(name.read_text().startswith("bio_")
                               for name in Path(f"/proc/{redis.pid}/task").glob("*/comm")) == 3)
        ask(directory / "socket", "DEBUG SEGFAULT\n")
        outcome = redis.finish()
    assert "REDIS BUG REPORT END" in outcome.stdout
    report = outcome.died_of(SIGSEGV)
    assert report.crashed.functions[0] == "debugCommand"
    assert f"Accessing address: {report.signal.address}\n" in outcome.stdout
    assert len(report.threads_in("bioProcessBackgroundJobs")) == 3


def test_an_nginx_worker(public_inquest, shared_directory):
    """Started by root, its workers run as nobody. Their stderr is the error log."""
    directory = Path(tempfile.mkdtemp(dir=shared_directory))
    address, log = directory / "socket", directory / "log"
    (directory / "conf").write_text(NGINX_CONFIGURATION.format(socket=address) + "error_log log;")

    def serving_worker():
        return int(ask(address, "GET / HTTP/1.0\r\n\r\n").rpartition("worker ")[2])

    argv = public_inquest.preload("nginx", "-p", directory, "-c", "conf", "-e", log)
    with Process(argv) as nginx:
        worker = serving_worker()
        assert "\nUid:\t0\t" not in Path(f"/proc/{worker}/status").read_text()
        assert log.read_text() == ""
        os.kill(worker, SIGSEGV)
        wait_until(lambda: f"process {worker} exited on signal {SIGSEGV}" in log.read_text())
        assert serving_worker() != worker
        nginx.send(SIGTERM)
        assert nginx.finish().status == 0

    report = Report.only_one_in(log.read_text())
    assert (report.process.pid, report.signal.number) == (worker, SIGSEGV)
    assert report.crashed.passes_through("ngx_spawn_process", "main")
