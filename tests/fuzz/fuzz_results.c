/* The input is a worker's results, which arrive in two pieces. */
#include "backtracer/symbols/calls/stack_links.h"
#include "backtracer/symbols/results.h"
#include "tests/fuzz/fuzz.h"

static void touch_names(struct name_list list)
{
    for (size_t i = 0; i < list.count; i++) {
        REQUIRE(list.names[i] != NULL);
        fuzz_touch(list.names[i]);
    }
}

static void touch_site(const struct site *site)
{
    for (size_t i = 0; i < site->call_count; i++) {
        fuzz_touch(site->calls[i].function);
        fuzz_touch(site->calls[i].file);
    }
    touch_names(site->sharers);
}

/* Whatever the facts are, holding them against a stack ends, and gives whole frames. */
static void link_stack(struct report *report, struct results_recipient *recipient)
{
    struct image_calls image = {report_add_image(report, "/a"), 0, &recipient->nodes};
    struct stack_links links = {&image, 1, &report->arena};
    struct stack *stack = &report_add_thread(report, 1, NULL)->stack;
    for (size_t i = 0; i < 3; i++) {
        recipient->sites[i > 0]->image = image.image;
        stack_push(stack, recipient->sites[i > 0], TRUST_CFI);
    }
    size_t room = 1000;
    stack_links_apply(&links, stack, &room);
    stack_expand(stack, &room);
    for (size_t i = 0; i < stack->count; i++)
        touch_site(stack->frames[i].site);
    stack_links_deinit(&links);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(report_deinit) struct report report = {0};
    struct site *sites[] = {report_add_site(&report, 1, SITE_PC),
                            report_add_site(&report, 2, SITE_RETURN)};
    struct results_recipient recipient = {&report, sites, COUNT_OF(sites)};
    struct results results = {.fd = -1};
    buffer_append(&results.bytes, data, size / 2);
    results_apply(&results, &recipient);
    buffer_append(&results.bytes, data + size / 2, size - size / 2);
    results_apply(&results, &recipient);
    buffer_deinit(&results.bytes);

    REQUIRE(recipient.progress <= PROGRESS_FINISHED);
    link_stack(&report, &recipient);
    for (size_t i = 0; i < report.notes.count; i++) {
        fuzz_touch(note_code_names[report.notes.all[i].code]);
        fuzz_touch(report.notes.all[i].text);
    }
    return 0;
}
