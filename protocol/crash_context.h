/*
 * The crash context: what the hook knows at the moment of a crash, laid out for a backtracer
 * that may come from another release.
 *
 * Every structure has a fixed size. A new field takes the place of reserved bytes, which are
 * always zero, so zero must mean "unknown". Any other change raises WIRE_VERSION.
 */
#pragma once

#include <stdint.h>

enum {
    WIRE_MAGIC = 0x54534e49, /* "INST" in memory */
    WIRE_VERSION = 1,
    WIRE_NAME_SIZE = 16,
    WIRE_HOSTNAME_SIZE = 72,
    WIRE_REGISTER_COUNT = 36,
    WIRE_SYMBOLS_MAX = 1 << 16, /* addresses in a subject of WIRE_KIND_SYMBOLS */
};

/* Opens the hello and the context. Its layout is the same in every version. */
struct wire_header {
    uint32_t magic;
    uint32_t version;
    uint32_t size;    /* of the structure that this header opens */
    uint32_t machine; /* an ELF EM_* value */
};

/* Bytes in the target's memory. */
struct wire_span {
    uint64_t address;
    uint64_t size;
};

/* A siginfo, with the fields of its unions set side by side. */
struct wire_signal {
    int32_t number;
    int32_t code;
    uint64_t address;
    int32_t sender_pid;
    uint32_t sender_uid;
    int32_t syscall;
    uint32_t syscall_abi; /* an AUDIT_ARCH_* value */
    uint64_t trap;        /* the CPU's exception number */
    uint64_t trap_detail; /* x86-64: the error code. arm64: the syndrome (ESR) */
    uint8_t reserved[16];
};

/* The last signal that went to a handler of the program's own, and where it interrupted. */
struct wire_handled_signal {
    struct wire_signal signal;
    uint64_t pc;
    uint64_t sp;
};

/* The creating thread's stack at its call to pthread_create. */
struct wire_origin {
    uint64_t sp;
    uint64_t fp;
    uint64_t size; /* in bytes */
    uint64_t stack[125];
};

enum wire_thread_flags {
    /* The thread took a fatal signal of its own while another was being reported. */
    WIRE_THREAD_ALSO_CRASHED = 1 << 0,
};

struct wire_thread {
    int32_t tid;
    uint32_t flags;
    char name[WIRE_NAME_SIZE];
    uint64_t registers[WIRE_REGISTER_COUNT]; /* by DWARF number; the flags follow the pc */
    struct wire_handled_signal handled;
    uint64_t started_by; /* the return address of the call that created it */
    uint64_t thread_pointer;
    uint64_t signal_stack; /* an address in the hook's alternate stack for it */
    uint64_t origin;       /* the address of a wire_origin */
    uint64_t context;      /* that of the ucontext_t with its registers */
    uint8_t reserved[80];
};

/* What is to be reported, and what the context's `subject` then is. */
enum wire_kind {
    WIRE_KIND_CRASH,
    WIRE_KIND_DUMP,    /* a wire_dump_request, if WIRE_FOR_REQUESTER */
    WIRE_KIND_STALL,   /* a wire_stall */
    WIRE_KIND_SYMBOLS, /* return addresses, of 8 bytes each. No thread is stopped */
    WIRE_KIND_JOURNAL, /* a wire_journal. No thread is stopped */
    WIRE_KIND_HEAP,    /* a wire_dump_request */
};

enum wire_context_flags {
    WIRE_HEADLINE_WRITTEN = 1 << 0, /* the hook has written the first line of a text report */
    WIRE_THREADS_MISSED = 1 << 1,   /* some thread did not stop */
    WIRE_THREADS_UNLISTED = 1 << 2, /* no /proc: only threads from pthread_create are known */
    WIRE_OPTIONS_TOO_LONG = 1 << 3, /* INQUEST was ignored */
    WIRE_FOR_REQUESTER = 1 << 4,    /* the output takes the records of dump_request.h */
    WIRE_BY_CALL = 1 << 5,          /* thread `tid` called the API, and waits for the exit status */
    WIRE_TO_CALLER = 1 << 6, /* the output is the caller's own descriptor, and not `output-to` */
    WIRE_THREADS_ASLEEP = 1 << 7, /* some thread was left in a call that a stop would disturb */
};

struct crash_context {
    struct wire_header header;
    uint32_t flags;
    int32_t pid;
    int32_t tid;
    int32_t output_error; /* why `output-to` gave way to stderr, as an errno */
    struct wire_signal signal;
    int64_t monotonic_ns; /* the deadline counts from here */
    int64_t realtime_ns;
    char process_name[WIRE_NAME_SIZE];
    char hostname[WIRE_HOSTNAME_SIZE];

    struct wire_span options;         /* INQUEST as it was at load */
    struct wire_span start_directory; /* what relative paths in it start from */

    /* Enough to find every image where there is no /proc. */
    struct wire_span program_headers;
    uint64_t vdso;
    uint64_t executable_name; /* AT_EXECFN */

    uint64_t hook_code;           /* any address in the hook, whose frames a report leaves out */
    struct wire_span environment; /* the few variables that we obey, each ended by a NUL */

    uint32_t kind;        /* enum wire_kind. But for a crash, `signal` is zero */
    int32_t selected_tid; /* the thread that stalled, or the only one that is wanted */
    struct wire_span subject;
    int64_t deadline_ms; /* if not zero, in place of the option */
    uint64_t reserved_1;

    /* See api_records.h. */
    uint64_t annotations;   /* WIRE_ANNOTATIONS of wire_annotation */
    uint64_t journal_slabs; /* WIRE_SLABS addresses, each 0 or that of a wire_slab */

    int32_t daemon_error; /* why the daemon did not make the report, as an errno */
    uint8_t reserved[676];
};

_Static_assert(sizeof(struct wire_header) == 16, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_signal) == 64, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_origin) == 1024, "the wire layout is fixed");
_Static_assert(sizeof(struct wire_thread) == 512, "the wire layout is fixed");
_Static_assert(sizeof(struct crash_context) == 1024, "the wire layout is fixed");
