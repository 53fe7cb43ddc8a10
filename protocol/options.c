#include "protocol/options.h"

#define LIST(...)                                                                                  \
    {                                                                                              \
        __VA_ARGS__                                                                                \
    }
#define ROW(key, type, field, initial, keywords, help)                                             \
    {key, type, offsetof(struct options, field), initial, LIST keywords, help},

/* Every process loads the hook's table, so it has no help and only the options that it acts on. */
#ifdef IN_HOOK
#define FOR_BOTH(key, type, field, initial, keywords, help)                                        \
    ROW(key, type, field, initial, keywords, NULL)
#define FOR_BACKTRACER(...)
#define TRACKER_FORMATS
#else
#define FOR_BOTH ROW
#define FOR_BACKTRACER ROW
#define TRACKER_FORMATS , "sentry", "otlp"
#endif

/* clang-format off */
const struct option_spec option_table[] = {
    FOR_BOTH("enable", OPTION_KEYWORD, enable, "yes", ("no", "yes", "tty"),
        "whether to report crashes; tty: only if stderr is a terminal")
    FOR_BOTH("signals", OPTION_SIGNALS, signals, "SEGV+BUS+ILL+FPE+ABRT+TRAP+SYS", (0),
        "the signals that get a report")
    FOR_BOTH("deadline", OPTION_DURATION, deadline_ms, "5s", (0),
        "the time that a report may take; for a crash, it runs from the fault")
    FOR_BACKTRACER("max-memory", OPTION_SIZE, max_memory, "auto", ("auto"),
        "memory for the backtracer; auto: what the cgroup has to spare")
    FOR_BOTH("backtracer", OPTION_PATH, backtracer, "", (0),
        "the backtracer to run, if not the one installed with the hook")
    FOR_BOTH("output-to", OPTION_PATH, output_to, "stderr", ("stderr", "stdout"),
        "a stream, a file to append to, or a directory for a file per report")
    FOR_BOTH("json-to", OPTION_PATH, json_to, "none", ("none", "stderr", "stdout"),
        "a stream, file or directory that gets the report as JSON as well")
    FOR_BOTH("summary-to", OPTION_PATH, summary_to, "none", ("none", "stderr", "stdout"),
        "a file to replace with the cause and top frames, in at most 4 KiB")
    FOR_BOTH("core-to", OPTION_PATH, core_to, "none", ("none"),
        "a directory that gets a small core of each crash; it may hold secrets")
    FOR_BOTH("minidump-to", OPTION_PATH, minidump_to, "none", ("none"),
        "a directory that gets a minidump of each crash; it may hold secrets")
    FOR_BOTH("keep", OPTION_QUOTA, keep, "all", ("all"),
        "how many of the newest reports to keep in a directory")
    FOR_BOTH("format", OPTION_KEYWORD, format, "text", ("text", "json" TRACKER_FORMATS),
        "json is a line for each report, or for each bug of a triage")
    FOR_BOTH("prefix", OPTION_LABEL, prefix, "", (0),
        "put before every line of a text report")
    FOR_BACKTRACER("service", OPTION_LABEL, service, "", (0),
        "the name of the service that a report is from")
    FOR_BACKTRACER("release", OPTION_LABEL, release, "", (0),
        "the version of the program that a report is from")
    FOR_BACKTRACER("environment", OPTION_LABEL, environment, "", (0),
        "where the program is deployed, such as production")
    FOR_BACKTRACER("preset", OPTION_KEYWORD, preset, "auto", ("auto", "friendly", "medium", "full"),
        "how much to show; auto: friendly for text on a terminal, else full")
    FOR_BACKTRACER("threads", OPTION_KEYWORD, threads, "preset", ("all", "crashed", "preset"),
        "whose stacks to show")
    FOR_BACKTRACER("registers", OPTION_KEYWORD, registers, "preset", ("none", "crashed", "all", "preset"),
        "whose registers to show")
    FOR_BACKTRACER("images", OPTION_KEYWORD, images, "preset", ("none", "mentioned", "all", "preset"),
        "which executables and libraries to list")
    FOR_BACKTRACER("source", OPTION_KEYWORD, source, "preset", ("no", "yes", "preset"),
        "show source lines around the top frames")
    FOR_BACKTRACER("color", OPTION_KEYWORD, color, "tty", ("no", "yes", "tty"),
        "tty: on a terminal, unless NO_COLOR is set or TERM is dumb")
    FOR_BOTH("sanitize", OPTION_KEYWORD, sanitize, "no", ("no", "yes"),
        "hide user names and home directories in paths")
    FOR_BACKTRACER("limit", OPTION_LIMIT, limit, "64", (0),
        "the most frames to show of one stack")
    FOR_BACKTRACER("top", OPTION_COUNT, top, "16", (0),
        "how many outermost frames a shortened stack keeps")
    FOR_BACKTRACER("unwind", OPTION_KEYWORD, unwind, "auto", ("auto", "precise", "fast"),
        "precise: unwind tables only; fast: frame pointers only")
    FOR_BACKTRACER("symbolicate", OPTION_KEYWORD, symbolicate, "full", ("full", "fast", "off"),
        "fast: symbol tables only, so no lines or inlined calls")
    FOR_BACKTRACER("demangle", OPTION_KEYWORD, demangle, "yes", ("no", "yes"),
        "show C++ and Rust names as they are written")
    FOR_BACKTRACER("debug-dir", OPTION_PATH_LIST, debug_dir, "/usr/lib/debug", (0),
        "where to look for debug files and unstripped binaries")
    FOR_BACKTRACER("debuginfod", OPTION_KEYWORD, debuginfod, "no", ("no", "yes"),
        "download missing debug files from the servers in DEBUGINFOD_URLS")
    FOR_BACKTRACER("cache", OPTION_PATH, cache, "no", ("no"),
        "a directory of symbols that 'inquest index' has prepared")
    FOR_BOTH("interactive", OPTION_KEYWORD, interactive, "no", ("no", "yes", "tty"),
        "offer a prompt after the report; tty: only if the report went to a terminal")
    FOR_BACKTRACER("prompt-timeout", OPTION_DURATION, prompt_timeout_ms, "30s", (0),
        "how long the prompt is on offer")
    FOR_BOTH("memory", OPTION_KEYWORD, memory, "no", ("no", "yes"),
        "show every value, and the bytes that registers point to; they may be secrets")
    FOR_BACKTRACER("variables", OPTION_KEYWORD, variables, "no", ("no", "arguments", "all"),
        "show the values of each frame's arguments, or locals too; they may be secrets")
    FOR_BACKTRACER("heap", OPTION_KEYWORD, heap, "no", ("no", "yes"),
        "add what is on the heap, and what holds it, to a crash report")
    FOR_BACKTRACER("scripts", OPTION_KEYWORD, scripts, "yes", ("no", "yes"),
        "show the frames of Python, Java, JavaScript, Ruby and PHP")
    FOR_BOTH("dump", OPTION_KEYWORD, dump, "yes", ("no", "yes"),
        "whether to answer 'inquest dump'")
    FOR_BOTH("dump-signal", OPTION_SIGNAL, dump_signal, "none", (0),
        "a signal that dumps every thread's stack to output-to")
    FOR_BOTH("socket", OPTION_PATH, socket, "", (0),
        "where 'inquest serve' listens; a crash tries it before it starts a backtracer")
    FOR_BOTH("socket-uid", OPTION_UID, socket_uid, "none", (0),
        "a user that the daemon may run as, besides root and the program's own")
    FOR_BOTH("unblock", OPTION_KEYWORD, unblock, "yes", ("no", "yes"),
        "keep fault signals deliverable in threads that block them")
    FOR_BACKTRACER("supervise", OPTION_KEYWORD, supervise, "no", ("no", "yes"),
        "stay as the program's parent and tracer, for static programs and OOM kills")
    FOR_BACKTRACER("memory-alarm", OPTION_MARK, memory_alarm, "none", (0),
        "report when memory use passes a size, or a share of the cgroup's limit")
    FOR_BACKTRACER("track-allocations", OPTION_KEYWORD, track_allocations, "no", ("no", "yes"),
        "record every live allocation and its stack, for 'inquest heap' and crashes")
    {0},
};
/* clang-format on */
