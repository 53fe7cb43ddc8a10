#include "protocol/options.h"

#define FIELD(name) offsetof(struct options, name)

/* clang-format off */
const struct option_spec option_table[] = {
    {"enable", OPTION_KEYWORD, FIELD(enable), "yes", {"no", "yes", "tty"},
     "whether to report crashes; tty: only if stderr is a terminal"},
    {"signals", OPTION_SIGNALS, FIELD(signals), "SEGV+BUS+ILL+FPE+ABRT+TRAP+SYS", {0},
     "the signals that get a report"},
    {"deadline", OPTION_DURATION, FIELD(deadline_ms), "5s", {0},
     "time from the fault to the finished report"},
    {"max-memory", OPTION_SIZE, FIELD(max_memory), "auto", {"auto"},
     "memory for the backtracer; auto: what the cgroup has to spare"},
    {"backtracer", OPTION_PATH, FIELD(backtracer), "", {0},
     "the backtracer to run, if not the one installed with the hook"},
    {"output-to", OPTION_PATH, FIELD(output_to), "stderr", {"stderr", "stdout"},
     "a stream, a file to append to, or a directory for a file per report"},
    {"format", OPTION_KEYWORD, FIELD(format), "text", {"text", "json"},
     "json is one line per report"},
    {"threads", OPTION_KEYWORD, FIELD(threads), "all", {"all", "crashed"},
     "whose stacks to show"},
    {"registers", OPTION_KEYWORD, FIELD(registers), "crashed", {"none", "crashed", "all"},
     "whose registers to show"},
    {"images", OPTION_KEYWORD, FIELD(images), "mentioned", {"none", "mentioned", "all"},
     "which executables and libraries to list"},
    {"limit", OPTION_LIMIT, FIELD(limit), "64", {0},
     "the most frames to show of one stack"},
    {"top", OPTION_COUNT, FIELD(top), "16", {0},
     "how many outermost frames a shortened stack keeps"},
    {"unwind", OPTION_KEYWORD, FIELD(unwind), "auto", {"auto", "precise", "fast"},
     "precise: unwind tables only; fast: frame pointers only"},
    {"symbolicate", OPTION_KEYWORD, FIELD(symbolicate), "full", {"full", "fast", "off"},
     "fast: symbol tables only, so no lines or inlined calls"},
    {"demangle", OPTION_KEYWORD, FIELD(demangle), "yes", {"no", "yes"},
     "show C++ and Rust names as they are written"},
    {"debug-dir", OPTION_PATH_LIST, FIELD(debug_dir), "/usr/lib/debug", {0},
     "where to look for debug files and unstripped binaries"},
    {"unblock", OPTION_KEYWORD, FIELD(unblock), "yes", {"no", "yes"},
     "keep fault signals deliverable in threads that block them"},
    {0},
};
/* clang-format on */
