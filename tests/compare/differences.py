"""What differs between Inquest's stack of a thread and gdb's. Both are lists of JSON frames."""

import json
import re
import subprocess
from collections import defaultdict, namedtuple
from functools import cache
from pathlib import Path

# Kinds of difference, in the order of the table's columns.
WRONG = "wrong frame"
GUESS = "other guess"
GDB_LONGER = "gdb goes further"
WE_ARE_LONGER = "we go further"
GDB_TAIL_CALLS = "gdb's tail calls"
OUR_TAIL_CALLS = "our tail calls"
INLINED = "inlined calls"
NAME = "other name"
GDB_NAME = "only gdb names"
OUR_NAME = "only we name"
GDB_LINE = "gdb's own line"  # llvm-symbolizer has ours
LINE = "other line"
KINDS = [WRONG, GUESS, GDB_LONGER, WE_ARE_LONGER, GDB_TAIL_CALLS, OUR_TAIL_CALLS, INLINED, NAME,
         GDB_NAME, OUR_NAME, GDB_LINE, LINE]
OF_MACHINE_FRAMES = KINDS[:4]

Difference = namedtuple("Difference", "kind ours theirs")
# `calls` are innermost first. `tail_calls` lie between it and the machine frame before it.
MachineFrame = namedtuple("MachineFrame", "address calls tail_calls")


def machine_frames(frames):
    found, calls, tail_calls = [], [], []
    for frame in frames:
        if "address" not in frame or frame.get("language"):
            continue
        calls.append(frame)
        if frame.get("inlined"):
            continue
        if frame.get("tail_call"):
            tail_calls.append(frame)
        else:
            found.append(MachineFrame(int(frame["address"], 16), calls, tail_calls))
            tail_calls = []
        calls = []
    return found


def plain(name):
    """Without what the two spell differently: versions, pieces, types and glibc's own prefix."""
    name = re.sub(r"^__GI_|@@?[A-Z].*| ?\[(clone|abi:)[^]]*\]|\(anonymous namespace\)::", "", name)
    name = re.sub(r"\.(cold|part|isra|constprop|lto_priv|localalias)\b.*", "", name)
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)( const)?", "", name)) != name:
        name = shorter
    return name if "operator" in name else name.rpartition(" ")[2]


@cache
def symbols_of(path, build_id):
    """{name: its addresses}, by nm, which neither of the two uses."""
    addresses = defaultdict(set)
    debug_file = f"/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    for arguments in [path], ["--dynamic", path], [debug_file]:
        listing = subprocess.run(["nm", "--demangle", "--defined-only", *arguments], text=True,
                                 capture_output=True).stdout
        for address, name in re.findall(r"^(\w+) [tTwWi] (.*)", listing, re.MULTILINE):
            addresses[plain(name)].add(int(address, 16))
    return addresses


def is_same_function(our_name, their_name, image):
    ours, theirs = plain(our_name), plain(their_name)
    if ours == theirs:
        return True
    symbols = symbols_of(image["path"], image.get("build_id", "")) if image else defaultdict(set)
    # gdb calls the stub of an indirect function after the address of its resolver.
    if resolver := re.fullmatch(r"\*ABS\*\+(0x\w+)@plt", theirs):
        return int(resolver[1], 16) in symbols[ours.removesuffix("@plt")]
    return bool(symbols[ours] & symbols[theirs])


def place(frame):
    return (Path(frame["file"]).name, frame["line"]) if frame.get("line") else None


@cache
def symbolizer():
    """It ends with its input, when we do."""
    return subprocess.Popen(["llvm-symbolizer", "--output-style=JSON"], text=True, bufsize=1,
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                            stderr=subprocess.DEVNULL)


def llvm_places(frame, image):
    offset = int(frame["offset"], 16) - (frame["kind"] == "return")
    print(f'"{image["path"]}" {offset:#x}', file=symbolizer().stdin)
    calls = json.loads(symbolizer().stdout.readline()).get("Symbol", [])
    return [place({"file": call["FileName"], "line": call["Line"]}) for call in calls]


def compare_calls(ours, theirs, images):
    our_name, their_name = ours.get("function"), theirs.get("function")
    image = images[ours["image"]] if "image" in ours else None
    if bool(our_name) != bool(their_name):
        yield Difference(OUR_NAME if our_name else GDB_NAME, [ours], [theirs])
    elif our_name and not is_same_function(our_name, their_name, image):
        yield Difference(NAME, [ours], [theirs])
    if place(ours) != place(theirs) and not theirs.get("is_hidden"):
        is_confirmed = image and place(ours) and place(ours) in llvm_places(ours, image)
        yield Difference(GDB_LINE if is_confirmed else LINE, [ours], [theirs])


def compare_frames(ours, theirs, images):
    our_tails, their_tails = ({call["address"] for call in frame.tail_calls}
                              for frame in (ours, theirs))
    if their_tails - our_tails:
        yield Difference(GDB_TAIL_CALLS, ours.tail_calls, theirs.tail_calls)
    if our_tails - their_tails:
        yield Difference(OUR_TAIL_CALLS, ours.tail_calls, theirs.tail_calls)
    if len(ours.calls) != len(theirs.calls):
        yield Difference(INLINED, ours.calls, theirs.calls)
        return
    for our_call, their_call in zip(ours.calls, theirs.calls):
        yield from compare_calls(our_call, their_call, images)


def compare_stacks(our_frames, their_frames, images):
    """Nothing is compared beyond the first machine frame at which the two part."""
    ours, theirs = machine_frames(our_frames), machine_frames(their_frames)
    has_guessed = False
    for our_frame, their_frame in zip(ours, theirs):
        has_guessed |= any(call["trust"] not in ("context", "cfi") for call in our_frame.calls)
        if our_frame.address != their_frame.address:
            yield Difference(GUESS if has_guessed else WRONG, our_frame.calls, their_frame.calls)
            return
        yield from compare_frames(our_frame, their_frame, images)
    if len(theirs) > len(ours):
        yield Difference(GDB_LONGER, [], theirs[len(ours)].calls)
    elif len(ours) > len(theirs):
        yield Difference(WE_ARE_LONGER, ours[len(theirs)].calls, [])
