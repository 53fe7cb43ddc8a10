"""A cgroup v2 whose memory limit is set once its processes have grown to their size."""

import tempfile
from pathlib import Path

from harness import wait_until


class Cgroup:
    def __init__(self):
        self.path = Path(tempfile.mkdtemp(dir="/sys/fs/cgroup"))
        self.path.chmod(0o755)
        self.entrance = ["sh", "-c", f'echo $$ >{self.path}/cgroup.procs && exec "$@"', "sh"]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.write("cgroup.kill", 1)
        wait_until(lambda: self.count("cgroup.events", "populated") == 0)
        self.path.rmdir()

    def write(self, name, value):
        (self.path / name).write_text(str(value))

    def read(self, name):
        return int((self.path / name).read_text())

    def count(self, name, key):
        return int(dict(map(str.split, (self.path / name).read_text().splitlines()))[key])

    def usage_kib(self):
        """What cannot be reclaimed. Its processes must be asleep, or they would be throttled."""
        # This drops the page cache, and the 256 KiB that each CPU may have charged in advance.
        self.write("memory.high", 0)
        self.write("memory.high", "max")
        return self.read("memory.current") // 1024

    def leave(self, spare_kib, kill_whole_group=False):
        self.write("memory.oom.group", int(kill_whole_group))
        self.write("memory.max", f"{self.usage_kib() + spare_kib}K")

    @property
    def oom_kills(self):
        return self.count("memory.events", "oom_kill")
