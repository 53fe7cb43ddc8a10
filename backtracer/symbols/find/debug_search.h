/*
 * Finds the files that describe an image.
 *
 * A path proves nothing: a file counts only if its build ID, or failing that its CRC, is the one
 * that was asked for. Opening never blocks on a FIFO. The usual paths come first, then every file
 * in the debug directories, then debuginfod if it is allowed. A search that finds nothing is
 * silent, unless it had to refuse a file: then a note says why.
 *
 * Each function leaves `found` closed when it returns false.
 */
#pragma once

#include "backtracer/base/deadline.h"
#include "backtracer/report/report.h"
#include "backtracer/symbols/cache/cache_entry.h"
#include "backtracer/symbols/elf/elf_file.h"
#include "backtracer/symbols/results.h"

struct debug_search {
    const struct report_image *image;
    const char *directories; /* joined by ':' */
    struct results *results; /* takes the notes */
    bool may_download;
    struct deadline download_deadline;
    const struct cache_entry *cached; /* for callers to ask before they search */
};

/* The image's own file. */
bool debug_search_image(const struct debug_search *search, struct elf_file *found);

/* The debug information that was stripped from `image_file`, which may be closed. */
bool debug_search_separate(const struct debug_search *search, const struct elf_file *image_file,
                           struct elf_file *found);

/* The file into which dwz moved what `debug_file` shares with others, if it names one. */
bool debug_search_shared(const struct debug_search *search, const struct elf_file *debug_file,
                         struct elf_file *found);

/*
 * Split DWARF has no build ID, so the caller judges each candidate. One that it accepts stays
 * open for good.
 */
struct debug_check {
    bool (*accept)(const struct elf_file *candidate, void *argument);
    void *argument;
};

/* The image's .dwp package. */
bool debug_search_package(const struct debug_search *search, struct debug_check check);

/* A .dwo file. `compilation_directory` may be NULL. */
bool debug_search_split(const struct debug_search *search, const char *compilation_directory,
                        const char *name, struct debug_check check);
