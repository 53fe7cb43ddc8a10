#include "backtracer/report/fingerprint.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#include "backtracer/report/frame_walk.h"
#include "protocol/options.h"

enum {
    FUNCTIONS_USED = 3,
    /* As many as the default limit keeps, so that a report that was read back gives the same. */
    FRAMES_SEARCHED = 47,
};

#define FNV_OFFSET UINT64_C(0xcbf29ce484222325)
#define FNV_PRIME UINT64_C(0x100000001b3)

/*
 * Their frames depend on the CPU, the inliner and the debug packages, and are seldom the bug.
 * A change to what counts as theirs changes stored fingerprints, and so needs a new basis.
 */
static const char *const runtime_images[] = {
    "libc.so",  "libc-2.",    "libpthread", "ld-",     "libstdc++", "libc++",
    "libgcc_s", "libinquest", "[vdso]",     "libstd-", NULL,
};
static const char *const runtime_functions[] = {
    "std::",        "__gnu_cxx::",
    "__cxxabiv1::", "__cxa_",
    "_Unwind_",     "__clang_call_terminate",
    "core::",       "alloc::",
    "<std::",       "<core::",
    "<alloc::",     "panic_abort::",
    "rust_panic",   "rust_begin_unwind",
    "__rust",       "__gthread_",
    NULL,
};

/* One of the program's own functions: its name, or failing that its place. */
struct mark {
    uint64_t hash;
    bool has_name;
    size_t count;
};

struct marks {
    struct mark at[FRAMES_SEARCHED];
    size_t count;
};

static uint64_t hash_text(uint64_t hash, const char *text)
{
    for (; text && *text; text++)
        hash = (hash ^ (unsigned char)*text) * FNV_PRIME;
    return hash * FNV_PRIME;
}

static uint64_t hash_number(uint64_t hash, uint64_t number)
{
    for (size_t i = 0; i < sizeof number; i++, number >>= 8)
        hash = (hash ^ (number & 0xff)) * FNV_PRIME;
    return hash;
}

static bool starts_with_any(const char *text, const char *const *starts)
{
    while (*starts && strncmp(text, *starts, strlen(*starts)) != 0)
        starts++;
    return *starts;
}

/* Rust's library also implements its traits for types with no path: "<usize as core::...>::index".
 */
static bool is_runtime_function(const char *function)
{
    const char *trait = *function == '<' ? strstr(function, " as ") : NULL;
    bool is_plain_type = trait && !memchr(function, ':', (size_t)(trait - function));
    return starts_with_any(is_plain_type ? trait + strlen(" as ") : function, runtime_functions);
}

/* Fortify's wrappers are inlined under the names of the functions that they wrap. */
static bool is_libc_header(const char *file)
{
    return fnmatch("*/include/bits/*", file, 0) == 0 ||
           fnmatch("*/include/*-linux-*/bits/*", file, 0) == 0;
}

static bool is_programs_own(const struct frame *frame, const struct source_call *call)
{
    const struct site *site = frame->site;
    return site->image && !site->is_signal_return &&
           !starts_with_any(basename(site->image->path), runtime_images) &&
           !(call && call->function && is_runtime_function(call->function)) &&
           !(call && call->file && is_libc_header(call->file));
}

/* main, or a thread's start function: the same bug may be reached from either. */
static const struct frame *find_root(const struct stack *stack, size_t sound_count)
{
    /* The very last frame is _start or clone. */
    for (size_t i = MIN(stack->count - 1, sound_count); stack->count > 1 && i-- > 0;) {
        if (is_programs_own(&stack->frames[i], site_outermost_call(stack->frames[i].site)))
            return &stack->frames[i];
    }
    return NULL;
}

static void add_mark(struct marks *marks, const struct shown_frame *shown)
{
    const struct site *site = shown->frame->site;
    const char *image = site->image->build_id ? site->image->build_id : basename(site->image->path);
    uint64_t hash = shown->call->function ? hash_text(FNV_OFFSET, shown->call->function)
                                          : hash_number(hash_text(FNV_OFFSET, image), site->offset);
    size_t i = 0;
    while (i < marks->count && marks->at[i].hash != hash)
        i++;
    if (i == marks->count)
        marks->at[marks->count++] = (struct mark){hash, shown->call->function};
    marks->at[i].count++;
}

static bool handler_raised_it(const struct report *report)
{
    bool by_handler = false;
    for (size_t i = 0; i < report->notes.count; i++)
        by_handler |= report->notes.all[i].code == NOTE_PROGRAM_HANDLER;
    return by_handler;
}

/* Each distinct function once, innermost first, so the depth of a recursion does not count. */
static void collect_marks(const struct report *report, bool is_overflow, struct marks *marks)
{
    const struct stack *stack = &report->threads[0]->stack;
    size_t sound_count = stack_sound_count(stack);
    const struct frame *root = find_root(stack, sound_count);
    struct frame_walk walk;
    frame_walk_init(&walk, stack, OPTION_UNLIMITED, 0);
    struct shown_frame shown;
    while (frame_walk_next(&walk, &shown)) {
        if (shown.number >= FRAMES_SEARCHED && (is_overflow || marks->count >= FUNCTIONS_USED))
            return;
        if (shown.omitted)
            continue;
        if (shown.frame >= stack->frames + sound_count)
            return;
        if (shown.frame->site->is_signal_return && handler_raised_it(report))
            marks->count = 0;
        bool is_root = shown.frame == root && !shown.inlined;
        if (is_programs_own(shown.frame, shown.call) && !(is_root && marks->count))
            add_mark(marks, &shown);
        if (is_root)
            return;
    }
}

static int compare_marks(const void *left, const void *right)
{
    return COMPARE(((const struct mark *)left)->hash, ((const struct mark *)right)->hash);
}

/* A stack runs out anywhere in the cycle, or in something that it calls. The cycle is the bug. */
static bool keep_the_cycle(struct marks *marks)
{
    size_t kept = 0;
    for (size_t i = 0; i < marks->count; i++) {
        if (marks->at[i].count > 1)
            marks->at[kept++] = marks->at[i];
    }
    if (!kept)
        return false;
    marks->count = kept;
    qsort(marks->at, kept, sizeof *marks->at, compare_marks);
    return true;
}

/* glibc's message is "program: file:line: function: Assertion `x' failed." */
static const char *after_line_number(const char *message)
{
    for (const char *colon = message; (colon = strchr(colon, ':')); colon++) {
        size_t digits = strspn(colon + 1, "0123456789");
        if (digits && colon[1 + digits] == ':')
            return colon + 1 + digits;
    }
    return message;
}

void fingerprint_compute(struct report *report)
{
    const char *kind = report->cause.kind ? report->cause.kind : report->stall.name;
    if (!report->thread_count || !kind)
        return;
    struct marks marks = {0};
    bool is_overflow = strcmp(kind, "stack-overflow") == 0;
    collect_marks(report, is_overflow, &marks);
    if (!is_overflow || !keep_the_cycle(&marks))
        marks.count = MIN(marks.count, FUNCTIONS_USED);

    uint64_t hash = hash_text(FNV_OFFSET, kind);
    hash = hash_text(hash, report->signal.name);
    hash = hash_text(hash, is_overflow ? NULL : report->signal.access);
    hash = hash_text(hash, report->signal.syscall);
    hash = hash_text(hash, report->exception.type);
    if (strcmp(kind, "assertion") == 0 && report->abort_message)
        hash = hash_text(hash, after_line_number(report->abort_message));
    bool all_named = true;
    for (size_t i = 0; i < marks.count; i++) {
        hash = hash_number(hash, marks.at[i].hash);
        all_named &= marks.at[i].has_name;
    }
    /* With no frame of its own to go by, at least keep different programs apart. */
    if (!marks.count)
        hash = hash_text(hash, report->executable ? basename(report->executable) : NULL);
    report->fingerprint = arena_format(&report->arena, "%016" PRIx64, hash);
    report->fingerprint_basis = all_named ? FINGERPRINT_BY_NAMES : FINGERPRINT_BY_OFFSETS;
}
