"""Stock servers at work: neither the hook nor a dump changes what they answer, log or exit with."""

import re
import shutil

import pytest

from harness import Report
from harness.servers import Chrony, Nginx, Postgres, Redis, Sshd

ANSWERS = {Chrony: "time.test\n", Sshd: "visitor\n", Redis: "value\n", Nginx: "Welcome to nginx!\n",
           Postgres: "5050"}

# Debian strips its servers, so only the functions that they export have names.
STACKS = {
    (Chrony, "daemon"): ["__libc_start_main"],
    (Sshd, "listener"): ["__libc_start_main"],
    (Sshd, "pre-auth"): ["__libc_start_main"],
    (Redis, "server"): ["epoll_wait", "main"],
    (Nginx, "master"): ["ngx_master_process_cycle", "main"],
    (Nginx, "worker"): ["ngx_spawn_process", "main"],
    (Postgres, "postmaster"): ["PostmasterMain", "main"],
    (Postgres, "backend"): ["PostgresMain", "PostmasterMain", "main"],
}
FILTERS_ITSELF = {(Chrony, "daemon"), (Sshd, "pre-auth")}

# As root in a container. Either of the last two would also let it read the memory map.
WITHOUT_CAPABILITIES = ["setpriv", "--bounding-set=-sys_ptrace,-sys_admin,-perfmon"]

each_server = pytest.mark.parametrize("kind", ANSWERS, ids=lambda kind: kind.__name__.lower())


def rest_of_life(server):
    """Its answer, its wait status and its log, less what differs between any two runs."""
    answer, status = server.answer(), server.stop()
    lines = server.log().splitlines()
    return answer, status, sorted(re.sub(r"SHA256:\S+|\d+", "#", line) for line in lines)


@pytest.fixture
def unhooked_life(stock, kind, lives={}):
    if kind not in lives:
        server = stock(kind, hooked=False)
        server.processes()
        lives[kind] = rest_of_life(server)
        assert lives[kind][:2] == (ANSWERS[kind], 0)
    return lives[kind]


@each_server
def test_healthy(stock, kind, unhooked_life):
    server = stock(kind)
    for pid in server.processes().values():
        assert str(server.host.inquest.hook) in server.host.path(f"/proc/{pid}/maps").read_text()
    assert rest_of_life(server) == unhooked_life


@each_server
def test_dumped(stock, kind, unhooked_life, without_ptrace):
    server = stock(kind)
    shutil.copy(*without_ptrace, server.host.path("/tmp"))
    ways = {"traced": [], "asked": ["/tmp/without_ptrace"], "asked blind": WITHOUT_CAPABILITIES}
    dumps = {(name, pid, way): server.host.run(*through, server.host.inquest.command, "dump",
                                               "--format=json", "--deadline=20s", pid)
             for name, pid in server.processes().items() for way, through in ways.items()}
    assert rest_of_life(server) == unhooked_life

    for (name, pid, way), outcome in dumps.items():
        if outcome.status and way != "traced" and (kind, name) in FILTERS_ITSELF:
            assert (outcome.status, outcome.stdout) == (1, "")
            reason, _, obstacle = outcome.stderr.partition("it cannot be traced")
            assert "seccomp" in reason and obstacle
        else:
            assert (outcome.status, outcome.stderr) == (0, "")
            report = Report.only_one_in(outcome.stdout)
            assert report.process.pid == pid and not report.incomplete, report.notes
            [main] = [thread for thread in report.threads if thread.tid == pid]
            assert main.passes_through(*STACKS[kind, name])
