/*
 * Source lines under a frame, with a mark at its column. The path comes from the target, so only
 * a regular file is read, and only so much of it. A file that is newer than the binary is not
 * shown: its lines may have moved. A script is compared with the report.
 */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/report/view.h"

struct source_excerpt {
    const struct source_call *call;
    const struct report_image *image; /* that was built from it */
    size_t indent;
    uint32_t context; /* lines before and after */
    bool is_script;
};

/* Adds nothing if the file is not there. False if it added a line on why the file is not shown. */
bool text_source_render(const struct view *view, const struct source_excerpt *excerpt,
                        struct buffer *into);
