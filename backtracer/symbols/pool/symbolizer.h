/*
 * The symbols stage: gives the sites of a report their functions, files, lines and inlined calls.
 *
 * It needs only the report, never the process. Whatever goes wrong with an image (no file, debug
 * information that is corrupt, too slow or too big) costs that image its lines or its names, adds
 * a note, and nothing more.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "backtracer/base/deadline.h"
#include "backtracer/report/report.h"
#include "protocol/options.h"

struct symbol_settings {
    enum option_symbolicate depth;
    bool demangle;
    const char *debug_directories; /* absolute, joined by ':' */
    const char *cache;             /* a directory, or NULL */
    uint64_t memory_budget;        /* bytes for the whole stage; UINT64_MAX for no limit */
    struct deadline deadline;
    bool debuginfod;
    struct lookup_memo *memo; /* NULL unless the report was read back */
    size_t first_site;        /* an earlier round has looked up those before it */
};

/* What the options ask for, with no limit on memory. */
struct symbol_settings symbol_settings_for(const struct options *options, struct deadline deadline);

struct symbolizer;

/* Starts on every site of the report, the images of its first thread first. */
struct symbolizer *symbolizer_create(struct report *report, const struct symbol_settings *settings);
void symbolizer_destroy(struct symbolizer *symbolizer);

/* Returns when the sites of `stack` are as complete as they will get, and it is expanded. */
void symbolizer_wait_for(struct symbolizer *symbolizer, struct stack *stack);

/* The same for all stacks. */
void symbolizer_wait_for_all(struct symbolizer *symbolizer);
