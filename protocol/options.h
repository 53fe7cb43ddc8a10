/*
 * The options, and the one table that describes them to the hook, the backtracer, the command
 * and the docs.
 *
 * Options travel as text, and each side parses that text for itself, so `struct options` is no
 * part of the wire format.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    OPTIONS_TEXT_MAX = 8192, /* the longest INQUEST, with its NUL */
    OPTION_KEYWORDS_MAX = 4,
    OPTION_LABEL_MAX = 200,
    OPTION_UNLIMITED = -1, /* what `none` gives for a duration, a limit or a size */
    OPTION_AUTO = 0,       /* what `auto` gives for a size */
    OPTION_WHOLE_SHARE = 100000,
};

/* Each of these lists the keywords of its options in the order of the table. */
enum option_when {
    WHEN_NO,
    WHEN_YES,
    WHEN_TTY
};
enum option_format {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_SENTRY, /* these two are for a command's own output: the hook does not know them */
    FORMAT_OTLP
};
enum option_preset {
    PRESET_AUTO,
    PRESET_FRIENDLY,
    PRESET_MEDIUM,
    PRESET_FULL
};
enum option_threads {
    THREADS_ALL,
    THREADS_CRASHED,
    THREADS_PRESET
};
enum option_registers {
    REGISTERS_NONE,
    REGISTERS_CRASHED,
    REGISTERS_ALL,
    REGISTERS_PRESET
};
enum option_images {
    IMAGES_NONE,
    IMAGES_MENTIONED,
    IMAGES_ALL,
    IMAGES_PRESET
};
enum option_source {
    SOURCE_NO,
    SOURCE_YES,
    SOURCE_PRESET
};
enum option_variables {
    VARIABLES_NO,
    VARIABLES_ARGUMENTS,
    VARIABLES_ALL
};
enum option_unwind {
    UNWIND_AUTO,
    UNWIND_PRECISE,
    UNWIND_FAST
};
enum option_symbolicate {
    SYMBOLICATE_FULL,
    SYMBOLICATE_FAST,
    SYMBOLICATE_OFF
};

/* A size, or a share of some limit. At most one is above zero, and for `none` neither is. */
struct option_mark {
    int64_t bytes;
    int64_t share; /* of OPTION_WHOLE_SHARE */
};

/* Numbers are all int64_t so that the table can address them alike. Unset text is "". */
struct options {
    int64_t enable;  /* enum option_when */
    int64_t signals; /* a set of SIGNAL_BITs */
    int64_t deadline_ms;
    int64_t max_memory;
    const char *backtracer;
    const char *output_to;
    const char *json_to;
    const char *summary_to;
    const char *core_to, *minidump_to;
    int64_t keep;
    int64_t format; /* enum option_format */
    const char *prefix;
    const char *service, *release, *environment;
    int64_t preset;    /* enum option_preset */
    int64_t threads;   /* enum option_threads */
    int64_t registers; /* enum option_registers */
    int64_t images;    /* enum option_images */
    int64_t source;    /* enum option_source */
    int64_t color;     /* enum option_when */
    int64_t sanitize;
    int64_t limit;
    int64_t top;
    int64_t unwind;      /* enum option_unwind */
    int64_t symbolicate; /* enum option_symbolicate */
    int64_t demangle;
    const char *debug_dir;
    int64_t debuginfod;
    const char *cache;   /* a directory, or "no" */
    int64_t interactive; /* enum option_when */
    int64_t prompt_timeout_ms;
    int64_t memory;
    int64_t variables; /* enum option_variables */
    int64_t heap;
    int64_t scripts;
    int64_t dump;
    int64_t dump_signal; /* its number, or 0 */
    const char *socket;
    int64_t socket_uid; /* OPTION_UNLIMITED for none */
    int64_t unblock;
    int64_t supervise;
    struct option_mark memory_alarm;
    int64_t track_allocations;
};

enum option_type {
    OPTION_KEYWORD, /* where "yes" and "no" are keywords, on/off, true/false and 1/0 work too */
    OPTION_COUNT,
    OPTION_UID,   /* a count, or `none` */
    OPTION_LIMIT, /* a count above zero, or `none` */
    OPTION_QUOTA, /* a count above zero, or the keyword `all` */
    OPTION_DURATION,
    OPTION_SIZE, /* bytes, `none`, or the keyword `auto` if the option has it */
    OPTION_SIGNALS,
    OPTION_SIGNAL,    /* one that is no crash, or `none` */
    OPTION_LABEL,     /* any text of up to OPTION_LABEL_MAX bytes */
    OPTION_PATH,      /* or one of the keywords, of which `none` leaves it unset */
    OPTION_PATH_LIST, /* joined by ':' */
    OPTION_MARK,      /* a size, a percentage, or `none` */
};

struct option_spec {
    const char *key;
    enum option_type type;
    size_t field; /* its offset in struct options */
    const char *default_value;
    const char *keywords[OPTION_KEYWORDS_MAX];
    const char *help;
};

/* Ends with an entry whose key is NULL. */
extern const struct option_spec option_table[];
