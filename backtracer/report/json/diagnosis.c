/* Why there is a report, as JSON in both directions: the signal, the cause and what goes with it.
 */
#include "backtracer/report/json/document.h"

#include <string.h>

static const char *const bases[] = {NULL,        "names-2", "offsets-2", "names-1",
                                    "offsets-1", "names-3", "offsets-3"};

void describe_signal(struct fields *outer, struct report_signal *signal)
{
    struct fields fields, sender;
    if (!fields_open(&fields, outer, "signal", signal->number))
        return;
    if (fields_are_read(&fields)) {
        signal->has_address =
            json_string_of(fields.stored, "address") || json_string_of(fields.stored, "withheld");
        signal->has_sender = json_member(fields.stored, "sender", JSON_IS_OBJECT);
    }
    FIELD_INTEGER(&fields, "number", &signal->number);
    field_text(&fields, "name", &signal->name);
    field_text(&fields, "code", &signal->code);
    if (signal->has_address)
        describe_judged(&fields, "address", &signal->address, &signal->verdict);
    const char *other =
        FIELD_WORD(&fields, "access", &signal->access, access_names, ACCESS_UNKNOWN);
    if (fields_are_read(&fields))
        signal->other_access = other;
    field_text(&fields, "syscall", &signal->syscall);
    if (fields_open(&sender, &fields, "sender", signal->has_sender)) {
        FIELD_NONZERO(&sender, "pid", &signal->sender_pid);
        FIELD_INTEGER(&sender, "uid", &signal->sender_uid);
        field_text(&sender, "name", &signal->sender_name);
        fields_close(&sender);
    }
    fields_close(&fields);
}

/* It is kept for as long as it has no answer. */
static void describe_lead_up(const struct document *document, struct fields *outer)
{
    struct report *report = document->report;
    struct question *question = report->cause.question, read = {0};
    struct fields fields;
    if (outer->writer && report->cause.is_answered) {
        field_drop(outer, "lead_up");
        return;
    }
    if (field_copy(outer, "lead_up"))
        return;
    const int64_t *numbers = document->image_numbers; /* NULL while reading */
    int64_t image = numbers && question ? numbers[question->image->index] : -1;
    if (!fields_open(&fields, outer, "lead_up", image >= 0 && question->lead_up))
        return;
    FIELD_INTEGER(&fields, "image", &image);
    field_text(&fields, "steps", question ? &question->lead_up : &read.lead_up);
    fields_close(&fields);
    if (!fields_are_read(&fields) || !read.lead_up || (uint64_t)image >= report->image_count ||
        !report->cause.summary || report->cause.expression)
        return;
    read.image = report->images[image];
    report->cause.question = memcpy(arena_alloc(&report->arena, sizeof read), &read, sizeof read);
}

static void describe_misuse(const struct document *document, struct fields *outer)
{
    static const char *const kinds[] = {NULL, "use-after-free", "double-free"};
    static const char *const evidence[] = {NULL,     "accessed", "loaded",
                                           "called", "freeing",  "accepted"};
    struct misuse *misuse = &document->report->cause.misuse;
    struct fields fields;
    if (!fields_open(&fields, outer, "freed_block", misuse->kind))
        return;
    FIELD_WORD(&fields, "kind", &misuse->kind, kinds, MISUSE_NONE);
    FIELD_WORD(&fields, "evidence", &misuse->evidence, evidence, MISUSE_UNEXPLAINED);
    if (misuse->address || fields_are_read(&fields))
        field_address(&fields, "address", &misuse->address);
    FIELD_INTEGER(&fields, "size", &misuse->size);
    FIELD_NONZERO(&fields, "offset", &misuse->offset);
    FIELD_INTEGER(&fields, "freed_by", &misuse->freed_by);
    if (misuse->kind == MISUSE_DOUBLE_FREE)
        describe_stack(document, &fields, "freed_again_at", &misuse->freed_again_at,
                       OPTION_UNLIMITED);
    describe_stack(document, &fields, "freed_at", &misuse->freed_at, OPTION_UNLIMITED);
    describe_stack(document, &fields, "allocated_at", &misuse->allocated_at, OPTION_UNLIMITED);
    fields_close(&fields);
}

static void describe_cause(const struct document *document, struct fields *outer)
{
    struct report_cause *cause = &document->report->cause;
    struct fields fields;
    if (!fields_open(&fields, outer, "cause", cause->kind))
        return;
    const char *other = FIELD_WORD(&fields, "kind", &cause->kind, cause_kind_names, CAUSE_NONE);
    if (fields_are_read(&fields))
        cause->other_kind = other;
    field_text(&fields, "summary", &cause->summary);
    field_text(&fields, "expression", &cause->expression);
    describe_lead_up(document, &fields);
    describe_misuse(document, &fields);
    if (cause->kind == CAUSE_STACK_OVERFLOW) {
        FIELD_INTEGER(&fields, "thread", &cause->overflow.tid);
        FIELD_NONZERO(&fields, "stack_size", &cause->overflow.stack_size);
        FIELD_NONZERO(&fields, "turns", &cause->overflow.turns);
        field_flag(&fields, "cut", &cause->overflow.is_cut);
        if (cause->overflow.turns)
            describe_stack(document, &fields, "cycle", &cause->overflow.cycle, OPTION_UNLIMITED);
    }
    fields_close(&fields);
}

void describe_diagnosis(const struct document *document, struct fields *outer)
{
    struct report *report = document->report;
    struct fields fields;
    describe_cause(document, outer);
    field_text(outer, "abort_message", &report->abort_message);
    if (fields_open(&fields, outer, "exception", report->exception.type)) {
        field_text(&fields, "type", &report->exception.type);
        field_text(&fields, "what", &report->exception.what);
        fields_close(&fields);
    }
    field_text(outer, "fingerprint", &report->fingerprint);
    FIELD_WORD(outer, "fingerprint_basis", &report->fingerprint_basis, bases, BASIS_UNKNOWN);
    if (fields_open(&fields, outer, "stall", report->stall.name)) {
        field_text(&fields, "name", &report->stall.name);
        FIELD_INTEGER(&fields, "ms", &report->stall.ms);
        fields_close(&fields);
    }
}

void describe_memory(struct fields *outer, struct memory_use *use)
{
    struct fields fields;
    if (!fields_open(&fields, outer, "memory", use->used))
        return;
    FIELD_INTEGER(&fields, "used", &use->used);
    field_flag(&fields, "of_processes", &use->is_of_processes);
    FIELD_NONZERO(&fields, "limit", &use->limit);
    FIELD_NONZERO(&fields, "throttled_at", &use->throttled_at);
    FIELD_NONZERO(&fields, "mark", &use->mark);
    FIELD_NONZERO(&fields, "process", &use->process);
    FIELD_NONZERO(&fields, "anonymous", &use->anonymous);
    FIELD_NONZERO(&fields, "shared", &use->shared);
    FIELD_NONZERO(&fields, "kernel", &use->kernel);
    FIELD_NONZERO(&fields, "reclaimable", &use->reclaimable);
    FIELD_NONZERO(&fields, "swapped", &use->swapped);
    fields_close(&fields);
}
