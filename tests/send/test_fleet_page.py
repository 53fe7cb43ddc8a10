"""docs/fleet.md from top to bottom, run from the page's own text."""

import json
import os
import re
import shlex
from signal import SIGSEGV, SIGTERM

from mock_tracker import MockTracker

from harness import ROOT, Process, output_of, run

SYSTEM = ["bwrap", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--tmpfs", "/",
          "--dev", "/dev", *(word for path in ("/usr", "/bin", "/lib", "/lib64", "/proc")
                             for word in ("--ro-bind-try", path, path))]


def blocks(language):
    page = (ROOT / "docs/fleet.md").read_text()
    return [text for kind, text in re.findall(r"^```(\w*)\n(.*?)^```", page, re.DOTALL | re.M)
            if kind == language]


def docker_for(dockerfile, inquest):
    """A shell function that runs what the Dockerfile describes, with the given volume."""
    def arguments_of(instruction):
        return re.findall(rf"^{instruction} (.*)", dockerfile, re.M)

    [added], [copied], [command] = map(arguments_of, ("ADD", "COPY", "CMD"))
    container = [*SYSTEM, "--ro-bind", str(inquest.prefix), added.split()[1] + "inquest",
                 "--tmpfs", "/usr/local", "--ro-bind", *copied.split()]
    program = ["env", *arguments_of("ENV"), *json.loads(command)]
    return f"""docker() {{
        [ "$1" = run ] || return 0
        until [ "$1" = --volume ]; do shift || exit; done
        {shlex.join(container)} --bind "${{2%:*}}" "${{2#*:}}" {shlex.join(program)}
    }}\n"""


def test_the_page(public_inquest, sandbox, tracker, tmp_path):
    def shell(script):
        script = script.replace("https://KEY@sentry.example.com/42", tracker.dsn)
        script = script.replace("http://collector.example.com:4318", tracker.url)
        assert "example.com" not in script
        return run(["sh", "-ec", docker_for(program_image, public_inquest) + script],
                   cwd=tmp_path, env=env)

    program_image, sidecar_image = blocks("dockerfile")
    env = {"PATH": f"{public_inquest.command.parent}:/usr/bin:/bin", "LC_ALL": "C.UTF-8"}
    (tmp_path / "builds").mkdir()
    output_of(["cc", "-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-o", tmp_path / "builds/orders",
               ROOT / "docs/examples/orders.c"])
    start, triage, show, to_sentry, to_collector = blocks("sh")
    for _ in range(3):
        outcome = shell(start)
        assert outcome.status == 128 + SIGSEGV and "crashed: SIGSEGV" in outcome.stderr
        assert "discounted" not in outcome.stderr

    table = shell(triage)
    [sample] = blocks("")
    assert (table.status, table.stderr) == (0, "")
    *_, heading, row = table.stdout.splitlines()
    *_, sample_heading, sample_row = sample.splitlines()
    assert heading.split() == sample_heading.split()
    assert row.split()[:2] == sample_row.split()[:2] and row.split()[7:] == sample_row.split()[7:]
    assert shell(show).stdout.count("orders.c:44:") == 3

    for script in to_sentry, to_collector, to_sentry, to_collector:
        assert shell(script).status == 0
    assert len(tracker.requests) == 6
    for request in tracker.requests[:3]:
        event = request.event
        assert (event["environment"], event["fingerprint"]) == ("production", row.split()[:1])
        assert "1.4.2" in event["release"]
        assert event["exception"]["values"][-1]["stacktrace"]["frames"][-1]["lineno"] == 44
    for request in tracker.requests[3:]:
        assert "discounted" in json.dumps(request.record)

    [command] = re.findall(r"command: (.*)", *blocks("yaml"))
    *_, (symbols, copied_to) = re.findall(r"^COPY (.*) (.*)", sidecar_image, re.M)
    sidecar = [*SYSTEM, "--ro-bind", public_inquest.prefix, public_inquest.prefix,
               "--ro-bind", tmp_path / symbols, copied_to,
               "--bind", tmp_path / "crashes", "/crashes", *json.loads(command)]
    with MockTracker() as second, Process(sidecar, env={**env, "SENTRY_DSN": second.dsn}) as pod:
        pod.wait_for_output("sent 3 reports")
        shell(start)
        [sender] = pod.children()
        os.kill(sender, SIGTERM)  # bwrap would not pass it on
        assert pod.finish().status == 0
    assert len(set(second.event_ids)) == 4 and b"discounted" in second.requests[-1].body
