"""The recipes of docs/logs.md and docs/deploying.md, run from the pages' own text."""

import json
import re
import tempfile
from pathlib import Path
from signal import SIGABRT, SIGSEGV

import pytest

from harness import ROOT, output_of, run


def recipes(heading):
    section = (ROOT / "docs/logs.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


def test_grouping_by_fingerprint(crash, tmp_path):
    rare = crash("call_abort")
    common = [crash("null_write") for _ in range(3)]
    log = "".join(f"started\n12:00:01 {outcome.stderr}" for outcome in [rare, *common])
    (tmp_path / "service.log").write_text(log + '{"inquest":"cut sho\n')
    [recipe] = recipes("Grouping by fingerprint")
    groups = {"3": common[0].died_of(SIGSEGV), "1": rare.died_of(SIGABRT)}
    assert output_of(["sh", "-c", recipe], cwd=tmp_path).splitlines() == [
        f"{count}\t{report.fingerprint}\t{report.cause.summary}"
        for count, report in groups.items()]


@pytest.mark.parametrize("setting", ["ENV INQUEST=(.*)", 'name: INQUEST, value: "(.*)"',
                                     "Environment=INQUEST=(.*)"])
def test_a_deployment_leaves_what_show_and_triage_read(inquest, crasher, tmp_path, setting):
    [options] = re.findall(setting, (ROOT / "docs/deploying.md").read_text())
    outcome = run([inquest.command, "run", crasher, "null_write"], env={"INQUEST": options})
    (tmp_path / "log").write_text(f"started\n{outcome.stderr}")
    assert f"(pid {outcome.pid}) crashed" in output_of([inquest.command, "show", tmp_path / "log"])
    bug = json.loads(output_of([inquest.command, "triage", "--format=json", tmp_path / "log"]))
    assert (bug["count"], bug["fingerprint"]) == (1, outcome.died_of(SIGSEGV).fingerprint)


def test_a_container_that_restarts(public_inquest, crasher, sandbox, shared_directory):
    start, read = recipes("Keeping reports when a container restarts")
    volume = Path(tempfile.mkdtemp(dir=shared_directory))
    volume.chmod(0o777)
    message = volume.with_suffix(".log")
    message.touch()
    message.chmod(0o666)
    mounts = ["--tmpfs", "/", "--dev", "/dev"]
    for path in "/usr", "/bin", "/lib", "/lib64", "/proc", shared_directory:
        mounts += ["--ro-bind", path, path]
    mounts += ["--bind", volume, "/crashes", "--bind", message, "/dev/termination-log"]
    container = dict(bwrap=mounts, env={"PATH": f"{public_inquest.command.parent}:/usr/bin"})

    for _ in range(5):
        outcome = sandbox.run(["sh", "-c", f"exec {start}", "sh", crasher, "null_write"],
                              **container)
        assert outcome.status == -SIGSEGV
        assert re.findall(r"\(pid (\d+)\) crashed", message.read_text()) == [str(outcome.pid)]
    assert len(list(volume.iterdir())) == 3
    shown = sandbox.run(["sh", "-c", read], **container).stdout
    assert f"(pid {outcome.pid}) crashed" in shown and "null_write" in shown
