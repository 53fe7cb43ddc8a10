"""How `inquest send` finds its tracker, and keeps the keys to it."""

import socket
import threading
from pathlib import Path
from signal import SIGSEGV

import pytest
from mock_tracker import KEY, Answer, MockTracker

from harness import Process, output_of, run

pytestmark = pytest.mark.sanitized
OTEL = "OTEL_EXPORTER_OTLP_"


def test_a_crash_arrives_with_symbols_added(inquest, crash, tracker, tmp_path):
    report = crash("null_write", json_to=tmp_path, symbolicate="off").died_of(SIGSEGV)
    [file] = tmp_path.iterdir()
    assert "null_write\"" not in file.read_text()
    for flag, name in (tracker.sentry, "sentry"), (tracker.otlp, "otlp"):
        assert output_of([inquest.command, "send", flag, tmp_path]).startswith("sent 1 report to")
        body = tracker.requests[-1].body.decode()
        assert body == output_of([inquest.command, "show", f"--format={name}", file])
        assert "null_write" in body
    sentry, otlp = tracker.requests
    assert (sentry.path, otlp.path) == ("/api/42/envelope/", "/v1/logs")
    assert sentry.event["event_id"] == report.id
    assert otlp.record["severityNumber"] == 21


def test_a_directory_of_text_reports_says_what_to_change(inquest, crasher, send, spool, tracker):
    assert run(inquest.wrap(crasher, "null_write", output_to=spool.path)).status == -SIGSEGV
    assert "only text reports" in send(tracker.sentry).stderr
    spool.add()
    assert not send(tracker.sentry).stderr


@pytest.mark.parametrize("login, path, posted_to", [
    (KEY, "/7/", "/api/7/envelope/"),
    (f"{KEY}:old", "/behind/proxy/7", "/behind/proxy/api/7/envelope/"),
])
def test_a_dsn(send, spool, tracker, login, path, posted_to):
    spool.add()
    assert send(SENTRY_DSN=tracker.url.replace("//", f"//{login}@") + path + "\n").status == 0
    [request] = tracker.requests
    scheme, fields = request.headers["X-Sentry-Auth"].split(" ", 1)
    fields = dict(item.split("=") for item in fields.split(", "))
    assert (request.path, scheme, fields["sentry_version"]) == (posted_to, "Sentry", "7")
    assert ":".join(filter(None, [fields["sentry_key"], fields.get("sentry_secret")])) == login
    assert "Authorization" not in request.headers


@pytest.mark.parametrize("flags, env, path", [
    (["--otlp={}/own/path?a=b"], {}, "/own/path?a=b"),
    (["--otlp", "{}/base/"], {}, "/base/v1/logs"),
    ([], {OTEL + "ENDPOINT": "{}/base"}, "/base/v1/logs"),
    ([], {OTEL + "ENDPOINT": "{}/base", OTEL + "LOGS_ENDPOINT": "{}"}, "/"),
    (["--otlp"], {OTEL + "ENDPOINT": "{}", OTEL + "LOGS_ENDPOINT": "", "SENTRY_DSN": "x"},
     "/v1/logs"),
])
def test_an_endpoint(send, spool, tracker, flags, env, path):
    spool.add()
    assert send(*(flag.format(tracker.url) for flag in flags),
                **{name: value.format(tracker.url) for name, value in env.items()}).status == 0
    assert [request.path for request in tracker.requests] == [path]


def test_headers(send, spool, tracker):
    spool.add()
    assert send(tracker.otlp, **{
        OTEL + "HEADERS": "general=1",
        OTEL + "LOGS_HEADERS": " Authorization = Basic%20YQ==,,x-b=a%2Cb+c,content-type=x/y,e=",
    }).status == 0
    [request] = tracker.requests
    assert request.record
    assert [request.headers[name] for name in ("Authorization", "x-b", "e", "general")] == [
        "Basic YQ==", "a,b+c", "", None]


HOST = "127.0.0.1:{port}"


@pytest.mark.parametrize("flags, env, words", [
    ([], {}, "no tracker"),
    ([f"--sentry={KEY}@{HOST}/1"], {}, "not an http or https URL"),
    (["--sentry", f"{KEY}@{HOST}/1"], {}, "not an http or https URL"),
    (["--otlp", HOST], {}, "not an http or https URL"),
    ([f"{KEY}@{HOST}/1"], {}, "an address goes in --sentry=DSN"),
    ([f"--sentry=ftp://{KEY}@{HOST}/1"], {}, "not an http or https URL"),
    ([f"--sentry=http://{KEY}@{HOST}/"], {}, "no project"),
    ([f"--sentry=http://{HOST}/{KEY}"], {}, "no key"),
    ([], {"SENTRY_DSN": f"http://{KEY}%0d%0aa@{HOST}/1"}, "SENTRY_DSN is not a DSN"),
    ([f"-sentry=http://{KEY}@{HOST}/1"], {}, "an address goes in"),
    ([f"http://{KEY}@{HOST}/1"], {}, "an address goes in"),
    (["--sentry", KEY], {}, "one directory"),
    (["--sentry"], {}, "SENTRY_DSN is not set"),
    ([f"--sentry={KEY}", f"--otlp={KEY}"], {}, "not both"),
    ([], {"SENTRY_DSN": KEY, OTEL + "ENDPOINT": KEY}, "choose with"),
    ([f"--otlp={HOST}/{KEY}"], {}, "not an http or https URL"),
    ([f"--otlp=http://{HOST}"], {OTEL + "HEADERS": f"a=b,Bearer {KEY}"}, "item 2 of"),
    ([f"--otlp=http://{HOST}"], {OTEL + "HEADERS": f"a={KEY}%0d%0ab: c"}, "item 1 of"),
    ([f"--otlp=http://{HOST}"], {OTEL + "CERTIFICATE": "/absent"}, "No such file"),
    ([], {OTEL + "ENDPOINT": f"http://{HOST}", OTEL + "PROTOCOL": "grpc"}, "only HTTP"),
    ([f"--otlp=http://{HOST}", "--wait=soon"], {}, "--wait takes a time"),
])
def test_bad_settings_are_named_and_not_quoted(send, spool, tracker, flags, env, words):
    spool.add()
    port = tracker.server_port
    outcome = send(*(flag.format(port=port) for flag in flags),
                   **{name: value.format(port=port) for name, value in env.items()})
    assert outcome.status == 2 and words in outcome.stderr
    assert KEY[:8] not in outcome.stdout + outcome.stderr and not tracker.requests


def test_ps_shows_no_key(send_line, spool, tracker):
    spool.add(1)
    for flags, env in (([tracker.sentry], {}), (["--otlp", tracker.dsn], {}),
                       ([], {"SENTRY_DSN": tracker.dsn + "3"}),
                       ([tracker.otlp], {OTEL + "HEADERS": f"key={KEY}"})):
        with Process(send_line("--follow", *flags), env=env) as sender:
            sender.wait_for_output("sent 1")
            for name in "cmdline", "environ":
                assert KEY.encode() not in Path(f"/proc/{sender.pid}/{name}").read_bytes()


def test_a_reply_is_untrusted_text(send, spool, tracker):
    spool.add(2)
    tracker.answers = [Answer(400, f"\x1b[2Jno\nsuch {KEY[:20]} or abc \udcff" + "x" * 999999),
                       Answer(400, '{"message":"bad \\u0035' + KEY[1:] + '"}')]
    outcome = send(tracker.otlp, **{OTEL + "HEADERS": f"a={KEY},b=Bearer abc"})
    first, second = outcome.stderr.splitlines()
    assert r'"\x1b[2Jno such *** or *** \xffxxx' in first and len(first) < 500
    assert second.endswith('HTTP 400: "bad ***"')


def test_a_timeout(send, spool, tracker):
    spool.add()
    tracker.answers = [Answer(after=(release := threading.Event()))]
    outcome = send(tracker.otlp, "--wait=0", **{OTEL + "TIMEOUT": "100"})
    release.set()
    assert outcome.status == 1 and "Timeout" in outcome.stderr
    outcome = send(tracker.otlp, **{OTEL + "TIMEOUT": "1s"})
    assert outcome.status == 0 and "TIMEOUT is not a number" in outcome.stderr


def test_nobody_listens(send, spool):
    spool.add(2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        outcome = send(f"--sentry=http://{KEY}@127.0.0.1:{reserved.getsockname()[1]}/1", "--wait=0")
    assert outcome.status == 1 and KEY not in outcome.stderr
    assert "Connection refused" in outcome.stderr and "2 reports left" in outcome.stderr


def certificate_for(address, directory):
    path = directory / f"{address}.pem"
    output_of(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
               "-nodes", "-subj", f"/CN={address}", "-addext", f"subjectAltName=IP:{address}",
               "-keyout", path, "-out", path])
    return str(path)


def test_certificates_are_verified(send, spool, tmp_path):
    spool.add()
    own, other = (certificate_for(address, tmp_path) for address in ("127.0.0.1", "127.0.0.2"))
    with MockTracker(own) as tracker, MockTracker(other) as misnamed:
        for outcome in (send(tracker.sentry), send(tracker.otlp, **{OTEL + "CERTIFICATE": other}),
                        send(misnamed.sentry, SSL_CERT_FILE=other)):
            assert outcome.status == 1 and "certificate" in outcome.stderr
        assert not tracker.requests and not misnamed.requests
        assert send(tracker.sentry, SSL_CERT_FILE=own).status == 0
        assert send(tracker.otlp, **{OTEL + "LOGS_CERTIFICATE": own}).status == 0
        assert len(tracker.requests) == 2
    with MockTracker(own, clients=other) as tracker:
        env = {OTEL + "CERTIFICATE": own}
        assert send(tracker.otlp, "--wait=0", **env).status == 1
        env |= {OTEL + "CLIENT_CERTIFICATE": other, OTEL + "CLIENT_KEY": other}
        assert send(tracker.otlp, **env).status == 0 and len(tracker.requests) == 1


def test_only_send_loads_libcurl(inquest, crasher, spool, tracker, send_line, tmp_path):
    def loads_libcurl(argv):
        run(argv, env={"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": str(tmp_path / "loaded")})
        return any("libcurl" in log.read_text() for log in tmp_path.glob("loaded.*"))

    spool.add()
    for argv in (inquest.wrap(crasher, "null_write"), [inquest.backtracer],
                 [inquest.command, "show", spool.files[0]]):
        assert not loads_libcurl(argv)
    assert loads_libcurl(send_line(tracker.sentry))


def test_without_libcurl(send, tracker, tmp_path):
    (tmp_path / "libcurl.so.4").touch()
    outcome = send(tracker.sentry, LD_LIBRARY_PATH=str(tmp_path))
    assert outcome.status == 1 and "apt-get install libcurl4" in outcome.stderr
