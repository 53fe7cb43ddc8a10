/* Whose layouts are wanted. It has places in files and names of classes, and no program's data. */
#pragma once

#include "backtracer/base/deadline.h"
#include "backtracer/report/report.h"
#include "backtracer/symbols/elf/section.h"
#include "backtracer/symbols/layouts/layouts.h"

enum {
    LAYOUT_QUERY_GRANULE = 64,
    LAYOUT_QUERY_IMAGES_MAX = 4096,
};

enum layout_interest {
    INTEREST_NONE,  /* but it may define what another image only declares */
    INTEREST_MINOR, /* it holds too little to be worth much DWARF */
    INTEREST_MAJOR,
};

struct layout_query_image {
    struct report_image described;
    enum layout_interest interest;
    bool wants_thread_locals;
    struct offset_list granules; /* ascending: the globals that lie in any of them are wanted */
};

struct layout_query_class {
    const char *name; /* demangled */
    uint32_t image;   /* that has its vtable */
};

/* A zeroed one is empty. */
struct layout_query {
    struct layout_query_image *images;
    size_t image_count;
    struct layout_query_class *classes;
    size_t class_count;
    struct arena arena; /* has both arrays */
};

void layout_query_deinit(struct layout_query *query);

void layout_query_write(const struct layout_query *query, struct buffer *bytes);

/* Of another process, so its images are foreign: only a build ID leads to a file. */
bool layout_query_read(struct layout_query *query, struct reader bytes);
