#include "backtracer/output/text/memory.h"

#include "backtracer/base/units.h"
#include "backtracer/output/text/style.h"

struct part {
    int64_t bytes;
    const char *words;
};

void text_memory_add_level(struct buffer *into, const struct memory_use *use)
{
    buffer_add(into, size_text((uint64_t)MAX(use->used, 0)).text);
    if (use->limit > 0)
        buffer_format(into, " of %s (%.0f%%)", size_text((uint64_t)use->limit).text,
                      100.0 * (double)use->used / (double)use->limit);
}

static void add_parts(struct buffer *into, const char *label, const struct part *parts,
                      size_t count)
{
    bool has_any = false;
    for (const struct part *part = parts; part < parts + count; part++) {
        if (part->bytes <= 0)
            continue;
        buffer_format(into, "%s%s %s", has_any ? ", " : label,
                      size_text((uint64_t)part->bytes).text, part->words);
        has_any = true;
    }
    buffer_add(into, has_any ? "\n" : "");
}

void text_memory_add(struct buffer *into, const struct view *view)
{
    const struct memory_use *use = &view->report->memory;
    if (use->used <= 0)
        return;
    text_print(into, view, STYLE_STRONG, "Memory: ");
    text_memory_add_level(into, use);
    buffer_add(into, use->is_of_processes ? " in use by the program's processes" : " in use");
    if (use->throttled_at > 0)
        buffer_format(into, "; throttled from %s", size_text((uint64_t)use->throttled_at).text);
    if (use->mark > 0)
        buffer_format(into, "; the alarm is at %s", size_text((uint64_t)use->mark).text);
    if (use->process > 0)
        buffer_format(into, "; this process has %s", size_text((uint64_t)use->process).text);
    buffer_add(into, "\n");
    const struct part counted[] = {{use->anonymous, "anonymous"},
                                   {use->shared, "shared or in tmpfs"},
                                   {use->kernel, "in the kernel"}};
    const struct part others[] = {{use->reclaimable, "of reclaimable cache"},
                                  {use->swapped, "in swap"}};
    add_parts(into, "  of which: ", counted, COUNT_OF(counted));
    add_parts(into, "  not counted: ", others, COUNT_OF(others));
}
