"""Makes packages, and roots that hold next to nothing to try them in."""

import fcntl
import os
import re
import shutil
import tempfile
from pathlib import Path

from .process import output_of, run
from .programs import ROOT

# For a build from scratch: where `make test` put the libraries that it could not install.
UNPACKED_PACKAGES = "UNPACKED_PACKAGES=" + os.environ.get("UNPACKED_PACKAGES",
                                                          f"{ROOT}/build/unpacked")


def make_package(target, build, dist, *variables):
    """Other tests are using this build, so make may not rebuild it with other flags."""
    build = Path(build).resolve()
    dist.mkdir(exist_ok=True)
    with open(dist / "lock", "w") as lock:  # xdist workers may share it
        fcntl.flock(lock, fcntl.LOCK_EX)
        output_of(["make", "--assume-old=all", f"--assume-old={build}/obj/configuration",
                   f"assemble-{target}", f"BUILD={build}", f"DIST={dist}", *variables],
                  cwd=ROOT, timeout=180)
    [package] = (path for path in dist.glob("inquest*") if not path.is_symlink())
    return package


def clone_sources(checkout):
    """By way of a repository of its own, so that changes not yet committed are tested."""
    with tempfile.TemporaryDirectory() as origin:
        for folder in "protocol", "runtime-hook", "backtracer", "packaging":
            shutil.copytree(ROOT / folder, Path(origin, folder))
        shutil.copy(ROOT / "Makefile", origin)
        git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for step in ["init"], ["add", "."], ["commit", "--message=Sources"]:
            output_of([*git, *step])
        output_of(["git", "clone", f"file://{origin}", checkout])
    return checkout


def glibc_needed(path):
    versions = re.findall(r"Name: GLIBC_([\d.]+)", output_of(["readelf", "--version-info", path]))
    return max(tuple(map(int, version.split("."))) for version in versions)


def libraries_needed(path):
    return re.findall(r"\(NEEDED\).*\[(.*)\]", output_of(["readelf", "--dynamic", path]))


class BareRoot:
    def __init__(self, path):
        self.path = path

    def add(self, file, name=None):
        """Copies a file of this machine's, by default to the same path."""
        copy = self.path / str(name or file).lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)

    def add_libraries_of(self, program):
        for library in re.findall(r"(/\S+) \(0x", output_of(["ldd", program])):
            self.add(library)

    def run(self, *argv, **environment):
        """bwrap gives a death by signal N as status 128 + N."""
        (self.path / "proc").mkdir(exist_ok=True)
        settings = [word for pair in environment.items() for word in ("--setenv", *pair)]
        return run(["bwrap", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent",
                    "--ro-bind", self.path, "/", "--ro-bind", "/proc", "/proc", "--chdir", "/",
                    *settings, *argv])
