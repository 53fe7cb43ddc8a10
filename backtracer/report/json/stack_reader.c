#include "backtracer/report/json/stack_reader.h"

#include <string.h>

#include "backtracer/base/json/tree.h"
#include "backtracer/output/json.h"
#include "backtracer/report/json/verdict_reader.h"

/* A spelling that a later release adds counts as the last one, which is the most doubtful. */
static size_t index_of(const char *word, const char *const *words, size_t count)
{
    size_t index = 0;
    while (index + 1 < count && !(word && strcmp(word, words[index]) == 0))
        index++;
    return index;
}

static const struct source_call *read_calls(struct report *report, struct json **frames,
                                            size_t count)
{
    struct source_call *calls = arena_alloc(&report->arena, count * sizeof *calls);
    for (size_t i = 0; i < count; i++) {
        calls[i] = (struct source_call){
            .function = json_string_of(frames[i], "function"),
            .file = json_string_of(frames[i], "file"),
            .line = (uint32_t)json_integer_of(frames[i], "line"),
            .column = (uint32_t)json_integer_of(frames[i], "column"),
        };
    }
    return calls;
}

struct site *site_read(struct report *report, struct json **frames, size_t count)
{
    struct json *last = frames[count - 1];
    uint64_t image = (uint64_t)json_integer_of(last, "image");
    struct site read = {
        .address = json_address_of(last, "address"),
        .verdict = verdict_read(last),
        .kind = index_of(json_string_of(last, "kind"), json_site_kinds, COUNT_OF(json_site_kinds)),
        .is_signal_return = json_flag_of(last, "signal_return"),
        .ends_inlined = json_flag_of(last, "inlined"),
        .offset = json_address_of(last, "offset"),
        .calls = read_calls(report, frames, count),
        .call_count = count,
    };
    if (json_member(last, "image", JSON_IS_NUMBER) && image < report->image_count)
        read.image = report->images[image];

    struct site *site = report_find_site(report, read.address, read.kind);
    bool is_resolved = read.calls[0].file || read.ends_inlined || count > 1;
    /* Withheld sites all have the address 0, and may yet differ. */
    if (is_resolved || !read.verdict.is_shown ||
        (site && (site->image != read.image || site->offset != read.offset)))
        site = arena_alloc(&report->arena, sizeof *site);
    else if (!site)
        site = report_add_site(report, read.address, read.kind);
    *site = read;
    return site;
}

static bool is_frame(struct json *element)
{
    return json_string_of(element, "address");
}

void stack_read(struct report *report, struct stack *stack, struct json *list)
{
    for (size_t first = 0, count = 1; first < json_length(list); first += count) {
        struct json **frames = json_elements(list) + first;
        count = 1;
        if (!is_frame(frames[0])) {
            int64_t omitted = json_integer_of(frames[0], "omitted");
            stack->gap_index = stack->gap_size ? stack->gap_index : stack->count;
            stack->gap_size += (size_t)MAX(0, MIN(omitted, INT32_MAX));
            continue;
        }
        while (json_flag_of(frames[count - 1], "inlined") &&
               is_frame(json_element(list, first + count)))
            count++;
        size_t trust =
            index_of(json_string_of(frames[0], "trust"), json_trusts, COUNT_OF(json_trusts));
        stack_push(stack, site_read(report, frames, count), (enum frame_trust)trust);
    }
}
