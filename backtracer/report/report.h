/*
 * The report: everything that is known about one crash. The stages fill it in and every format is
 * rendered from it, so rendering needs no process.
 *
 * A report owns all that it points to. Its strings are the target's raw bytes; making them safe
 * to show is the renderer's job. What is unknown is NULL or zero.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "backtracer/arch/fault.h"
#include "backtracer/base/address_table.h"
#include "backtracer/base/arena.h"
#include "backtracer/base/loaded_symbols.h"
#include "backtracer/base/memory_use.h"
#include "backtracer/base/notes.h"
#include "backtracer/report/cause.h"
#include "backtracer/report/waits/wait.h"

/* What an ELF package note says that an image came in. */
struct report_package {
    const char *name;
    const char *version;
};

/* An executable or a library. */
struct report_image {
    const char *path;
    const char *build_id; /* lower-case hex */
    uint64_t base;
    int64_t size; /* from `base` to the end of its last segment */
    struct report_package package;
    size_t index;                 /* in report.images */
    enum script_language runtime; /* it is that language's, and has none of the program's code */

    /* For the symbols stage: the very file that was loaded, or -1 and what memory still has. */
    int fd;
    struct loaded_symbols loaded_symbols;
    bool symbols_were_sought;
    bool is_foreign;  /* see struct target */
    const char *root; /* likewise */
};

struct report_register {
    const char *name;
    uint64_t value;
    struct verdict verdict;
    const char *points_to; /* such as "stack of thread 7" or "counters+0x8" */
    const char *memory;    /* the bytes from there on, in hex */
    int number;            /* DWARF's. Not known of one that was read back */
};

/* Of a thread, before we stopped it. */
enum report_state {
    STATE_UNKNOWN,
    STATE_RUNNING,
    STATE_SLEEPING,
    STATE_STOPPED, /* by a signal such as SIGSTOP */
};

struct report_thread {
    int32_t tid;
    const char *name;
    bool crashed;
    struct stack origin; /* the call that created it, and perhaps a few of its callers */
    int32_t waits_for;   /* the thread that holds the lock that it sleeps on */
    /* A crash report has none of these. */
    enum report_state state;
    bool has_cpu_time;
    int64_t cpu_ms;
    struct report_wait *blocked_on;
    /* As a script's runtime has them. */
    bool waits_for_monitor; /* that mutex is a Java object's monitor */
    const char *script_name;
    const char *task; /* the coroutine that it is running, such as an asyncio task */
    bool holds_interpreter_lock;
    struct report_register *registers;
    size_t register_count;
    struct stack stack;
};

struct report_signal {
    int number;
    const char *name;
    const char *code;
    bool has_address;
    uint64_t address;
    struct verdict verdict; /* on the address */
    enum access access;
    const char *other_access; /* a later release's, in place of that */
    const char *syscall;
    bool has_sender;
    int32_t sender_pid; /* 0 from outside the PID namespace */
    uint32_t sender_uid;
    const char *sender_name;
};

struct report_exception {
    const char *type;
    const char *what;
};

enum report_kind {
    REPORT_CRASH,
    REPORT_DUMP,
    REPORT_STALL,
    REPORT_MEMORY
};

/* What stands for the program's functions in the fingerprint. */
enum fingerprint_basis {
    BASIS_UNKNOWN,
    BASIS_NAMES,
    BASIS_OFFSETS,
    BASIS_NAMES_1, /* by the first rules: only in a report that was read back */
    BASIS_OFFSETS_1,
    BASIS_NAMES_3, /* by the rules for a stack with script frames, where those made a difference */
    BASIS_OFFSETS_3,
};

struct report_stall {
    const char *name; /* the watchdog's */
    int64_t ms;
};

struct report_annotation {
    const char *key;
    const char *value;
};

/* One mark in a journal. */
struct report_entry {
    int64_t number; /* among all of its journal's marks, from 1 */
    const char *label;
    int32_t tid;
    struct stack stack;
    bool is_cut; /* the stack had more frames than an entry holds */
};

struct report_journal {
    const char *name;
    struct report_entry *entries; /* oldest first */
    size_t entry_count;
    int64_t omitted; /* marks that are not among them */
};

struct report {
    /* For a report that was read back: who wrote it, and its JSON, which must outlive it. */
    const char *writer_version;
    struct json *source;
    bool has_new_culprit; /* its first stack has gained names, so the stored mark may be wrong */

    enum report_kind kind;
    const char *id; /* an old report has none: see identity/identity.h */
    const char *service, *release, *environment;
    const char *timestamp;
    const char *hostname;
    const char *architecture;
    int64_t elapsed_ms;

    int32_t pid;
    const char *process_name;
    const char *executable;
    struct report_signal signal;
    struct report_cause cause;
    const char *abort_message; /* may have several lines */
    struct report_exception exception;
    const char *fingerprint;
    enum fingerprint_basis fingerprint_basis;
    struct report_stall stall;
    struct memory_use memory; /* there are figures if `used` is set */
    struct heap_summary *heap_summary;
    struct stack **allocation_stacks; /* all that the heap's `allocated_at` point to */
    size_t allocation_stack_count, allocation_stack_capacity;

    struct report_thread **threads; /* the crashed or stalled one is first */
    size_t thread_count;
    struct report_annotation *annotations;
    size_t annotation_count;
    struct report_journal *journals; /* the one that was marked last is first */
    size_t journal_count;
    struct report_image **images;
    size_t image_count;
    struct site **sites;
    size_t site_count;
    struct notes notes;

    struct arena arena;
    struct address_table sites_by_address[2]; /* by enum site_kind */
    size_t thread_capacity, image_capacity, site_capacity;
};

extern const char *const report_kind_names[REPORT_MEMORY + 1];
extern const char *const access_names[ACCESS_EXECUTE + 1];
extern const char *const report_state_names[STATE_STOPPED + 1];

/* In a dump or a memory alarm, no thread matters more than another. */
static inline bool report_has_thread_at_fault(const struct report *report)
{
    return report->kind == REPORT_CRASH || report->kind == REPORT_STALL;
}

/* The kernel's name for a script's thread is mostly the program's, or cut short. */
static inline const char *report_thread_best_name(const struct report_thread *thread)
{
    return thread->script_name ? thread->script_name : thread->name;
}

static inline const char *report_access_name(const struct report_signal *signal)
{
    return signal->access ? access_names[signal->access] : signal->other_access;
}

/* A zeroed report is empty and ready. */
void report_deinit(struct report *report);

struct report_thread *report_add_thread(struct report *report, int32_t tid, const char *name);
struct report_image *report_add_image(struct report *report, const char *path);
struct stack *report_add_allocation_stack(struct report *report);

struct site *report_find_site(const struct report *report, uint64_t address, enum site_kind kind);
struct site *report_add_site(struct report *report, uint64_t address, enum site_kind kind);

/* Every stack of the report: those of threads, origins, journals and an overflow's cycle. */
void report_visit_stacks(struct report *report, void (*visit)(struct stack *stack, void *argument),
                         void *argument);
