"""Run inside gdb: prints every thread's stack at the fault as JSON, then lets the hook have it.

If gdb has attached to a process, it prints the stacks as they are.
"""

import json

import gdb


def describe(frame):
    place = frame.find_sal()
    return {"address": hex(frame.pc()), "function": frame.name(), "line": place.line,
            "file": place.symtab and place.symtab.fullname(),
            "inlined": frame.type() == gdb.INLINE_FRAME,
            "tail_call": frame.type() == gdb.TAILCALL_FRAME}


def stack_of(thread):
    thread.switch()
    frames = []
    frame = gdb.newest_frame()
    while frame:
        frames.append(describe(frame))
        frame = frame.older()
    return frames


gdb.execute("set backtrace past-main on")
gdb.execute("handle SIGUSR1 SIG33 nostop noprint pass")
is_attached = gdb.selected_inferior().was_attached
if not is_attached:
    gdb.execute("run")
crashed = gdb.selected_thread()
stacks = {thread.ptid[1]: stack_of(thread) for thread in gdb.selected_inferior().threads()}
print("\nstacks", json.dumps(stacks), flush=True)
if not is_attached:
    crashed.switch()
    gdb.execute("handle SIGSEGV SIGABRT nostop print pass")
    gdb.execute("continue")
