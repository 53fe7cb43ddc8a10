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

void frame_read(struct report *report, struct stack *stack, struct json *element)
{
    if (!json_string_of(element, "address")) {
        struct site *gap = arena_alloc(&report->arena, sizeof *gap);
        gap->omitted = (uint32_t)MAX(0, MIN(json_integer_of(element, "omitted"), INT32_MAX));
        stack_push(stack, gap, TRUST_CONTEXT)->is_gap = true;
        return;
    }
    struct source_call *call = arena_alloc(&report->arena, sizeof *call);
    *call = (struct source_call){
        .function = json_string_of(element, "function"),
        .file = json_string_of(element, "file"),
        .line = (uint32_t)json_integer_of(element, "line"),
        .column = (uint32_t)json_integer_of(element, "column"),
    };
    uint64_t image = (uint64_t)json_integer_of(element, "image");
    struct site read = {
        .address = json_address_of(element, "address"),
        .verdict = verdict_read(element),
        .kind =
            index_of(json_string_of(element, "kind"), json_site_kinds, COUNT_OF(json_site_kinds)),
        .is_signal_return = json_flag_of(element, "signal_return"),
        .offset = json_address_of(element, "offset"),
        .calls = call,
        .call_count = 1,
    };
    if (json_member(element, "image", JSON_IS_NUMBER) && image < report->image_count)
        read.image = report->images[image];

    struct site *site = report_find_site(report, read.address, read.kind);
    bool inlined = json_flag_of(element, "inlined");
    bool is_resolved =
        call->file || inlined || (stack->count && stack->frames[stack->count - 1].inlined);
    /* Withheld sites all have the address 0, and may yet differ. */
    if (is_resolved || !read.verdict.is_shown ||
        (site && (site->image != read.image || site->offset != read.offset)))
        site = arena_alloc(&report->arena, sizeof *site);
    else if (!site)
        site = report_add_site(report, read.address, read.kind);
    *site = read;
    size_t trust = index_of(json_string_of(element, "trust"), json_trusts, COUNT_OF(json_trusts));
    stack_push(stack, site, (enum frame_trust)trust)->inlined = inlined;
}

void stack_read(struct report *report, struct stack *stack, struct json *list)
{
    for (size_t i = 0; i < json_length(list); i++)
        frame_read(report, stack, json_element(list, i));
}
