"""`make deb`, installed by dpkg into a root of its own."""

import re
from signal import SIGSEGV

from harness import output_of
from harness.packaging import BareRoot, make_package

DATABASE = "var/lib/dpkg"


def dpkg(root, *arguments):
    """Everything but the root is read-only, so this machine's packages are safe."""
    return output_of(["bwrap", "--unshare-user", "--uid", "0", "--gid", "0", "--ro-bind", "/", "/",
                      "--dev", "/dev", "--bind", root.path, root.path,
                      "dpkg", f"--root={root.path}", "--log=/dev/null",
                      "--force-script-chrootless", "--force-unsafe-io", *arguments])


def add_dependencies(root, depends, added):
    """The libraries of those packages, and of theirs."""
    for package in set(re.findall(r"(?:^|, )([\w.+-]+)", depends)) - added:
        added.add(package)
        package += ":" + output_of(["dpkg", "--print-architecture"]).strip()
        for file in output_of(["dpkg-query", "--listfiles", package]).splitlines():
            if re.search(r"\.so\.\d+$", file):
                root.add(file)
        add_dependencies(root, output_of(["dpkg-query", "-Wf${Depends}", package]), added)


def files_in(root):
    return {str(path.relative_to(root.path)) for path in root.path.rglob("*")
            if not path.is_dir() and DATABASE not in str(path)}


def test_it_installs_works_and_leaves_nothing(sandbox, inquest, crasher, tmp_path):
    package = make_package("deb", inquest.prefix, tmp_path / "dist")
    root = BareRoot(tmp_path / "root")
    for folder in "lib", "lib64":  # Debian's packages count on a merged /usr
        (root.path / "usr" / folder).mkdir(parents=True)
        (root.path / folder).symlink_to(f"usr/{folder}")
    root.add(f"/{DATABASE}/status")
    dependencies = set()
    add_dependencies(root, output_of(["dpkg-deb", "--field", package, "Depends"]), dependencies)
    assert "libunwind8" in dependencies  # the API loads it by name, which dpkg cannot see
    root.add(crasher, "/crasher")
    before = files_in(root)

    dpkg(root, "--install", package)
    installed = files_in(root) - before
    assert {"usr/share/man/man1/inquest.1.gz", "usr/lib/systemd/system/inquest.service",
            "usr/share/bash-completion/completions/inquest",
            "usr/lib/musl/libinquest.so", "usr/lib/libinquest-allocations.so",
            "usr/lib/musl/libinquest-allocations.so"} <= installed
    assert all(path.startswith("usr/") for path in installed)  # so the unit is not enabled
    assert dpkg(root, "--verify", "inquest") == ""

    doctor = root.run("inquest", "doctor")
    assert doctor.status == 0 and "the stack of every thread" in doctor.stdout
    outcome = root.run("inquest", "run", "--format=json", "/crasher", "on_thread", "null_write")
    assert outcome.status == 128 + SIGSEGV
    assert outcome.report.crashed.frames[0].file.endswith("faults.c")

    dpkg(root, "--purge", "inquest")
    assert files_in(root) == before
    assert not list(root.path.rglob("*inquest*"))
