"""Builds tests/programs/toolchain by shell commands, in a directory that a test may rearrange."""

from signal import SIGSEGV

from .process import output_of, run
from .programs import PROGRAMS, ROOT, marker

# What every build must report: the function, its line's marker, and whether it was inlined.
CALLS = [("store", True), ("settle", False), ("pay", False), ("check_out", True), ("main", False)]

SPLIT_OFF = "objcopy --only-keep-debug app app.debug && strip app"
LINK = "objcopy --add-gnu-debuglink=app.debug app"
FILE_BY_ID = r"""id=$(readelf -n app | sed -n 's|.*Build ID: \(..\)|\1/|p')
mkdir -p debug/.build-id/${id%/*} && mv app.debug debug/.build-id/$id.debug"""


def build(flags="-O2", cc="gcc"):
    """The command that makes `app`."""
    return f'{cc} -g -I"$ROOT" -Wl,--build-id "$SOURCES"/inner.c "$SOURCES"/outer.c -o app {flags}'


def expected_calls():
    return [(name, marker(f"toolchain_{name}"), inlined) for name, inlined in CALLS]


def own_frames(report):
    """Those of the program, less _start."""
    frames = report.crashed.frames
    return [frame for frame in frames[:-1] if frame.image == frames[0].image]


def calls_in(report):
    return [(frame.function, frame.place, bool(frame.inlined)) for frame in own_frames(report)]


class Workshop:
    def __init__(self, inquest, directory):
        self.inquest = inquest
        self.directory = directory
        self.app = directory / "app"

    def shell(self, *commands):
        script = "\n".join(f"{{ {command}; }} || exit" for command in commands)
        output_of(["sh", "-c", script], cwd=self.directory,
                  env={"ROOT": str(ROOT), "SOURCES": str(PROGRAMS / "toolchain")})

    def command(self, **options):
        defaults = {"format": "json", "debug_dir": self.directory / "debug"}
        return self.inquest.wrap(self.app, **{**defaults, **options})

    def crash(self, env=None, **options):
        return run(self.command(**options), env=env).died_of(SIGSEGV)
