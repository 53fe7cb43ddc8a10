"""Run inside gdb: for each process id that it is sent, answers with the stacks of its threads."""

import json
import os

import gdb

FRAMES_MAX = 5000


def describe(frame):
    place = frame.find_sal()
    return {"address": hex(frame.pc()), "function": frame.name(), "line": place.line or None,
            "file": place.symtab and place.symtab.filename,
            "inlined": frame.type() == gdb.INLINE_FRAME,
            "tail_call": frame.type() == gdb.TAILCALL_FRAME}


def hidden_calls(frames):
    """At the first instruction of an inlined call, gdb pretends that it has not been entered."""
    pc = int(frames[0]["address"], 16)
    functions = []
    block = gdb.current_progspace().block_for_pc(pc)
    while block:
        if block.function:
            functions.append(block.function.print_name)
        block = block.superblock
    shown = next(i for i, frame in enumerate(frames) if not frame["inlined"]) + 1
    return [{"address": hex(pc), "function": function, "inlined": True, "is_hidden": True}
            for function in functions[:-shown]]


def stack_of(thread):
    thread.switch()
    frames = []
    frame = gdb.newest_frame()
    try:
        while frame and len(frames) < FRAMES_MAX:
            frames.append(describe(frame))
            frame = frame.older()
    except gdb.error:
        pass  # it has lost the stack, which then ends here
    return hidden_calls(frames) + frames


for setting in ("backtrace past-main on", "backtrace past-entry on", "confirm off",
                "auto-load python-scripts off"):
    gdb.execute(f"set {setting}")
with open(int(os.environ["CHANNEL"]), "r+b", buffering=0) as channel:
    while pid := channel.readline():
        gdb.execute(f"attach {int(pid)}")
        stacks = {thread.ptid[1]: stack_of(thread) for thread in gdb.selected_inferior().threads()}
        gdb.execute("detach")
        channel.write(json.dumps(stacks).encode() + b"\n")
