"""Debian's servers, each on a private host, started as its unit would start it.

Each has `processes()`, which names those of its processes that are worth a dump or a crash, and
`answer()`, which has a real client use it, and so finishes whatever those were in the middle of.
"""

import contextlib
import re
import shlex
import subprocess
from signal import SIGTERM

from .process import Process, wait_until
from .report import REPORT_START


class Server(contextlib.ExitStack):
    """A context manager. Both its streams go to the end of `log_path`."""

    user = None
    log_path = "/var/log/server.log"
    fifo_to_log = None
    through = ()

    def __init__(self, host, hooked):
        super().__init__()
        self.host, self.hooked = host, hooked

    def start(self):
        self.host.output_of("install", f"--owner={self.user or 'root'}", "--mode=644", "/dev/null",
                            self.log_path)
        argv = self.prepare()
        argv = self.host.inquest.preload(*argv) if self.hooked else argv
        output = self.fifo_to_log or self.log_path
        self._process = self.start_client(
            *self.through, "sh", "-c", f'echo $$; exec "$@" >>{output} 2>&1', "sh", *argv,
            user=self.user)
        self._process.wait_for_output("\n")
        self.pid = int(self._process.output_so_far())
        self.wait_for(self.is_ready)

    def start_client(self, *argv, user=None):
        return self.enter_context(
            Process(self.host.command(*argv, user=user), stdin=subprocess.PIPE, bufsize=0,
                    timeout=120))

    def wait_for(self, condition):
        def holds():
            ended = not self.host.path(f"/proc/{self.pid}").exists()
            assert not ended, f"it ended with status {self.wait_status()}:\n{self.log()}"
            return condition()
        wait_until(holds)

    def wait_for_process(self, title):
        self.wait_for(lambda: self.host.processes_titled(title))
        return self.host.processes_titled(title)[0]

    def log(self):
        return self.host.path(self.log_path).read_text(errors="replace")

    def own_log(self):
        return [line for line in self.log().splitlines() if not line.startswith(REPORT_START)]

    def wait_status(self):
        return self._process.finish().status

    def stop(self):
        self.host.signal(self.pid, SIGTERM)
        return self.wait_status()


class Chrony(Server):
    # Three locks on the machine's clock: -x, no CAP_SYS_TIME, and the user namespace.
    through = ("setpriv", "--bounding-set=-sys_time")

    def prepare(self):
        """To look up its pool's name, it starts a thread under its seccomp filter."""
        settings = self.host.path("/etc/chrony/chrony.conf")
        stock = settings.read_text()
        settings.write_text(re.sub(r"(?m)^(pool|server) \S+", r"\1 time.test", stock))
        with open(self.host.path("/etc/hosts"), "a") as hosts:
            print("127.0.0.2 time.test", file=hosts)
        defaults = self.host.path("/etc/default/chrony").read_text()
        flags = re.search('DAEMON_OPTS="(.*)"', defaults)[1]
        return ["/usr/sbin/chronyd", *shlex.split(flags), "-x", "-d"]

    def is_ready(self):
        return "Loaded seccomp filter" in self.log() and "127.0.0.2" in self._ask("sources")

    def processes(self):
        return {"daemon": self.pid}

    def answer(self):
        return self._ask("sourcename", "127.0.0.2")

    def _ask(self, *words):
        return self.host.run("chronyc", "-n", *words).stdout


class Sshd(Server):
    HOST_KEY = "/etc/ssh/ssh_host_ed25519_key"
    OWN_KEY = "/var/lib/visitor/.ssh/id_ed25519"
    TITLE = "sshd(-session|-auth)?:"  # from 9.8, its children are programs of their own
    # The pre-auth child gives up the right to write to any file.
    fifo_to_log = "/run/output"
    _paused_client = None
    _client_count = 0

    def prepare(self):
        generate = "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f"
        self.host.output_of(*generate, self.HOST_KEY)
        self.host.output_of("mkdir", "/var/lib/visitor/.ssh", user="visitor")
        self.host.output_of(*generate, self.OWN_KEY, user="visitor")
        self.host.output_of("cp", f"{self.OWN_KEY}.pub", "/var/lib/visitor/.ssh/authorized_keys")
        self.host.output_of("mkfifo", "--mode=666", "/run/gate", self.fifo_to_log)
        self._relay = self.start_client("sh", "-c", f"cat {self.fifo_to_log} >>{self.log_path}")
        return ["/usr/sbin/sshd", "-D", "-e"]

    def is_ready(self):
        return "Server listening on" in self.log()

    def wait_status(self):
        self._relay.finish()
        return super().wait_status()

    def processes(self):
        """The client holds the pre-auth child, by taking its time over the host's key."""
        self._paused_client = self._connect(": >/tmp/paused; cat /run/gate")
        self.wait_for(self.host.path("/tmp/paused").exists)
        child = self.wait_for_process(rf"{self.TITLE} .*\[(net|session-auth)\]")
        return {"listener": self.pid, "pre-auth": child}

    def answer(self):
        client, self._paused_client = self._paused_client, None
        if client:
            self.host.output_of("tee", "/run/gate")
        outcome = (client or self._connect(":")).finish()
        self.wait_for(lambda: not self.host.processes_titled(f"{self.TITLE} [^/]"))
        return outcome.stdout

    def _connect(self, pause):
        """From 9.8, it shuts out for a while an address whose connection made a child crash."""
        self._client_count += 1
        check = f"/bin/sh -c '{pause}; echo localhost $(cat {self.HOST_KEY}.pub)'"
        return self.start_client(
            "ssh", "-F", "none", "-4", "-n", "-oBatchMode=yes", "-oHostKeyAlgorithms=ssh-ed25519",
            f"-oKnownHostsCommand={check}", "-b", f"127.0.0.{self._client_count}", "localhost",
            "whoami", user="visitor")


class Redis(Server):
    user = "redis"
    log_path = "/var/log/redis/redis-server.log"
    # Its memory test scribbles on its own thread's rseq area. Hooked or not, the kernel then kills
    # it with SIGSEGV if it is preempted at that instant.
    through = ("env", "GLIBC_TUNABLES=glibc.pthread.rseq=0")

    def prepare(self):
        return ["/usr/bin/redis-server", "/etc/redis/redis.conf", "--daemonize", "no",
                "--enable-debug-command", "yes"]

    def is_ready(self):
        """It answers before its background threads have had a CPU. Each then names itself."""
        names = self.host.path(f"/proc/{self.pid}/task").glob("*/comm")
        return ("Ready to accept connections" in self.log()
                and sum(name.read_text().startswith("bio_") for name in names) == 3)

    def processes(self):
        return {"server": self.pid}

    def answer(self):
        self.ask("SET", "key", "value"), self.ask("BGSAVE")
        self.wait_for(lambda: "Background saving terminated" in self.log())
        return self.ask("GET", "key")

    def ask(self, *words):
        return self.host.run("redis-cli", *words).stdout


class Nginx(Server):
    log_path = "/var/log/nginx/error.log"
    REQUEST = (r"exec 3<>/dev/tcp/127.0.0.1/80 && printf 'GET / HTTP/1.0\r\n\r\n' >&3 && "
               "sed -n 's,<title>\\(.*\\)</title>,\\1,p' <&3")

    def prepare(self):
        return ["/usr/sbin/nginx", "-g", "daemon off; master_process on;"]

    def is_ready(self):
        return self.answer()

    def processes(self):
        return {"master": self.pid, "worker": self.wait_for_process("nginx: worker")}

    def answer(self):
        return self.host.run("bash", "-c", self.REQUEST).stdout


class Postgres(Server):
    user = "postgres"
    session = None

    def prepare(self):
        self._programs = max(self.host.output_of("sh", "-c", "ls -d /usr/lib/postgresql/*/bin")
                             .split())
        version = self._programs.split("/")[-2]
        self.host.output_of("pg_createcluster", version, "main", "--", "--no-sync")
        return [f"{self._programs}/postgres", "-D", f"/var/lib/postgresql/{version}/main",
                "-c", f"config_file=/etc/postgresql/{version}/main/postgresql.conf"]

    def is_ready(self):
        """It starts anew when a backend crashes. A launcher that is stopped early complains."""
        latest_run = self.log().rpartition("terminated by signal")[2]
        launchers = "select count(*) from pg_stat_activity where backend_type ~ 'launcher';"
        return "ready to accept connections" in latest_run and self._ask(launchers) == "2\n"

    def processes(self):
        self.session = self._connect()
        self.session.child.stdin.write(b"select pg_backend_pid();\n")
        self.session.wait_for_output("\n")
        return {"postmaster": self.pid, "backend": int(self.session.output_so_far())}

    def answer(self):
        """The last line: a session that was waiting has said more."""
        session, self.session = self.session, None
        return self._ask("select sum(n) from generate_series(1, 100) n;", session).split()[-1]

    def _ask(self, query, session=None):
        session = session or self._connect()
        session.child.stdin.write(query.encode())
        session.child.stdin.close()
        return session.finish().stdout

    def _connect(self):
        return self.start_client(f"{self._programs}/psql", "--no-psqlrc", "-At", user=self.user)
