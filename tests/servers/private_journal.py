"""Runs a systemd-journald, in namespaces where /etc, /run and /var/log are empty and private.

The unit `orders` writes the files `spaces` and `character`, and another unit writes between their
pieces. For each FORM among the arguments, journalctl's output goes to FORM and FORM.all.
"""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

LINE_MAX = 48 * 1024
OTHER_LINES = b'GET /health\n{"level":"info","path":"/a"}\n1234\n' + b"y" * 5000 + b"\n"


def wait_until(condition):
    while not condition():
        assert journald.poll() is None
        time.sleep(0.005)


def connect(name):
    stream = socket.socket(socket.AF_UNIX)
    wait_until(lambda: stream.connect_ex("/run/systemd/journal/stdout") == 0)
    stream.sendall(f"{name}\n{name}.service\n6\n0\n0\n0\n0\n".encode())
    return stream


def journalctl(*flags):
    return subprocess.run(["journalctl", *flags], capture_output=True).stdout


def write(stream, text, entries):
    def count():
        return journalctl("--output=json", "_TRANSPORT=stdout").count(b"\n")
    wanted = count() + entries
    stream.sendall(text)
    wait_until(lambda: count() == wanted)


Path("/etc/machine-id").write_text("0123456789abcdef" * 2 + "\n")
os.makedirs("/etc/systemd")
Path("/etc/systemd/journald.conf").write_text("[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n")
os.makedirs("/run/systemd/journal")
with subprocess.Popen(["/lib/systemd/systemd-journald"]) as journald:
    try:
        orders, other = connect("orders"), connect("other")
        for name in "spaces", "character":
            line = Path(name).read_bytes() + b"\n"
            for start in range(0, len(line), LINE_MAX):
                write(orders, line[start:start + LINE_MAX], 1)
                write(other, OTHER_LINES, OTHER_LINES.count(b"\n"))
        for form in sys.argv[1:]:
            Path(form).write_bytes(journalctl(f"--output={form}"))
            Path(f"{form}.all").write_bytes(journalctl(f"--output={form}", "--all"))
    finally:
        journald.kill()
