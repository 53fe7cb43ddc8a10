"""A built or installed tree, and the command lines that put a program under its hook."""

import shutil
from pathlib import Path

from .machine import DEFAULT_OPTIONS


class Inquest:
    def __init__(self, prefix):
        self.prefix = Path(prefix).resolve()
        self.hook = self.prefix / "lib/libinquest.so"
        self.backtracer = self.prefix / "libexec/inquest/inquest-backtracer"
        self.command = self.prefix / "bin/inquest"

    def wrap(self, *argv, **options):
        """By `inquest run`. The option output_to="x" becomes --output-to=x."""
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
        return [self.command, "run", *(f"--{item}" for item in DEFAULT_OPTIONS), *flags,
                "--", *argv]

    def preload(self, *argv, options="format=json"):
        """By LD_PRELOAD alone, with `options` as the text of INQUEST."""
        options = ",".join([*DEFAULT_OPTIONS, options])
        return ["env", f"LD_PRELOAD={self.hook}", f"INQUEST={options}", *argv]

    def copy_to(self, prefix):
        for folder in "bin", "lib", "libexec":
            shutil.copytree(self.prefix / folder, prefix / folder, symlinks=True)
        for path in prefix, *prefix.rglob("*"):
            path.chmod(0o755)
        return Inquest(prefix)
