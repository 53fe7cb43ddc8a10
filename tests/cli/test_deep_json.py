"""Every command that reads JSON refuses what nests too deeply, and says that this is why."""

import json

import pytest

from harness import run

CAUSE = "nests more than 256 deep"

# It answers on the descriptor that the hook's hello carries, as a real one does.
FAKE_BACKTRACER = r'''#!/usr/bin/python3
import os, socket, struct
server = socket.socket(fileno=4)
_, (output,), _, _ = socket.recv_fds(server, 64, 1)
text = b'{"inquest":"0.1.0","schema":1,"threads":' + b"[" * 500_000 + b"]" * 500_000 + b"}\n"
if RECORDS:
    requester = socket.socket(fileno=output)
    requester.settimeout(20)  # the descriptor does not block
    for start in range(0, len(text), 4000):
        requester.send(b"d" + text[start:start + 4000])
    requester.send(b"z")
else:
    open(output, "wb", closefd=False).write(text)
server.send(struct.pack("2I", 4, 0))  # WIRE_DONE
'''


@pytest.fixture
def fake_backtracer(tmp_path):
    def write(records):
        path = tmp_path / "fake-backtracer"
        path.write_text(FAKE_BACKTRACER.replace("RECORDS", str(records)))
        path.chmod(0o755)
        return path
    return write


def test_doctor(inquest, fake_backtracer):
    outcome = run([inquest.command, "doctor", f"--backtracer={fake_backtracer(records=False)}"])
    assert outcome.status == 1
    assert f"FAILED   the test report {CAUSE}" in outcome.stdout


@pytest.mark.parametrize("command", ["dump", "heap"])
def test_answer_of_a_hook(living, fake_backtracer, command):
    process = living("idler", backtracer=fake_backtracer(records=True), asked=True)
    outcome = run(getattr(process, f"{command}_command")())
    assert (outcome.status, outcome.stdout) == (1, "")
    assert f"its answer {CAUSE}" in outcome.stderr
    process.end_unharmed()


def show(inquest, tmp_path, text):
    (tmp_path / "log").write_text(text)
    return run([inquest.command, "show", "--format=json", tmp_path / "log"])


def report_with(value):
    return f'{{"inquest":"0.1.0","schema":1,"threads":[],"later":{value}}}'


def nested(depth):
    return "[" * depth + "7" + "]" * depth


@pytest.mark.parametrize("wrap", [
    str,
    lambda text: text.replace("[", "[\n"),
    lambda text: json.dumps({"log": text + "\n", "stream": "stderr"}),
    lambda text: "msg=" + json.dumps(text),
], ids=["plain", "many-lines", "docker", "logfmt"])
@pytest.mark.parametrize("depth", [256, 500_000])
def test_show(inquest, tmp_path, wrap, depth):
    outcome = show(inquest, tmp_path, wrap(report_with(nested(depth))))
    assert (outcome.status, outcome.stdout) == (1, "")
    assert CAUSE in outcome.stderr


def test_the_deepest_report_is_kept_whole(inquest, tmp_path):
    assert f'"later":{nested(255)}' in show(inquest, tmp_path, report_with(nested(255))).stdout
