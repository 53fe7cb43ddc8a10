"""The Dockerfile of docs/deploying.md, with the program as PID 1 and no capability."""

import re
import shutil
from pathlib import Path
from signal import SIGSEGV

import pytest

from harness import Report, output_of, run
from harness.packaging import BareRoot
from harness.sandbox import NOBODY
from manual import example
from service import PROGRAM, Service, assert_every_stack

THREADS = 2
COMMAND = "/opt/inquest/bin/inquest"
# The guest runs no D-Bus, and podman would warn that it has no network plugins.
PODMAN = ["podman", "--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=none",
          "--log-level=error"]
RUN = [*PODMAN, "run", "--rm", "--pull=never", "--network=none", "--cap-drop=all",
       "--env=INQUEST=format=json,deadline=100s"]
CONTEXTS = {
    "root": [],
    "strictest": [f"--user={NOBODY}", "--read-only", "--security-opt=no-new-privileges"],
}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """There is no network, so the program and its libc stand in for the base image."""
    dockerfile = example("deploying.md", "dockerfile")
    base = BareRoot(tmp_path_factory.mktemp("base"))
    base.path.chmod(0o755)
    base.add(PROGRAM)
    base.add_libraries_of(PROGRAM)
    archive = shutil.make_archive(base.path, "tar", base.path)
    output_of([*PODMAN, "import", archive, re.match(r"FROM (\S+)", dockerfile)[1]])

    context = tmp_path_factory.mktemp("context")
    (context / "Dockerfile").write_text(dockerfile)
    [bundle] = Path(PROGRAM).parent.glob("inquest-*.tar.gz")
    shutil.copy(bundle, context)
    output_of([*PODMAN, "build", "--pull=never", "--network=none", "--tag=orders", context],
              timeout=300)
    return "orders"


@pytest.fixture(params=CONTEXTS)
def container(request, inquest, image, tmp_path):
    flags = [*CONTEXTS[request.param], "--interactive", f"--pidfile={tmp_path}/pid"]
    with Service(inquest, [*RUN, *flags, f"--name={tmp_path.name}", image, PROGRAM,
                           f"threads={THREADS}"], timeout=600) as process:
        process.name = tmp_path.name
        try:
            process.wait_for_output()
            pid = int((tmp_path / "pid").read_text())
            assert int(process.status("CapBnd", pid), 16) == 0
            assert process.status("Seccomp", pid) == "2"
            yield process
        finally:
            run([*PODMAN, "rm", "--force", "--time=0", process.name])


def assert_report_of_pid_1(report):
    assert report.process.pid == 1
    assert_every_stack(report, THREADS)


def test_dumped_and_then_crashed(container):
    """Yama keeps the command from tracing a process that is not its descendant."""
    dump = run([*PODMAN, "exec", container.name, COMMAND, "dump", "--format=json",
                "--deadline=100s", "1"])
    assert (dump.status, dump.stderr) == (0, "")
    assert_report_of_pid_1(Report.only_one_in(dump.stdout))

    outcome = container.crash()
    assert outcome.status == 128 + SIGSEGV
    assert_report_of_pid_1(outcome.report)
    assert outcome.report.cause.kind == "null-dereference"
    assert outcome.report.crashed.functions[:3] == ["write_to_null", "serve", "main"]
    assert outcome.report.crashed.frames[0].line


def test_doctor_checks_the_image(image):
    outcome = run([*RUN, f"--entrypoint={COMMAND}", image, "doctor"], timeout=300)
    assert outcome.status == 0 and "the stack of every thread" in outcome.stdout
