/*
 * Frames as JSON, in both directions. Each element of a stored list becomes one frame.
 *
 * Only frames that have no source position become sites for the symbols stage. The rest were
 * resolved where the program ran, and stay as they are.
 */
#include "backtracer/report/json/document.h"

#include <string.h>

#include "backtracer/report/variables.h"

static const char *const site_kinds[] = {"pc", "return"};
static const char *const trusts[] = {"context", "cfi", "frame-pointer", "scan"};
static const char *const languages[] = {NULL, "rust", "go"};

/* A frame with all that it points to, as JSON has it. */
struct flat_frame {
    struct site site;
    struct source_call call;
    enum frame_trust trust;
    bool inlined, is_fault, follows_gap, is_tail_call, is_culprit;
};

/* A report that is read back shows all that its writer let it have. */
static void describe_verdict(struct fields *fields, struct verdict *verdict)
{
    const char *withheld = fields_are_read(fields) ? NULL : verdict_withheld(verdict);
    field_text(fields, "withheld", &withheld);
    field_text(fields, "poison", &verdict->poison);
    if (fields_are_read(fields))
        *verdict = (struct verdict){!withheld, withheld, verdict->poison};
}

void describe_judged(struct fields *fields, const char *key, uint64_t *number,
                     struct verdict *verdict)
{
    if (fields_are_read(fields) || verdict->is_shown)
        field_address(fields, key, number);
    describe_verdict(fields, verdict);
}

static void describe_sharers(struct report *report, struct fields *fields, struct site *site,
                             bool inlined)
{
    static const char key[] = "shared_with";
    struct name_list *sharers = &site->sharers;
    if (fields_are_read(fields)) {
        struct json *stored = json_member(fields->stored, key, JSON_IS_ARRAY);
        if (stored)
            sharers->names = arena_alloc(&report->arena, json_length(stored) * sizeof(char *));
        for (size_t i = 0; stored && i < json_length(stored); i++) {
            const char *name = json_text(json_element(stored, i));
            if (name)
                sharers->names[sharers->count++] = name;
        }
        return;
    }
    if (!site->facts && field_copy(fields, key))
        return;
    field_drop(fields, key);
    if (!sharers->count || inlined)
        return;
    json_open_array(fields->writer, key);
    for (size_t i = 0; i < sharers->count; i++)
        json_put_string(fields->writer, NULL, sharers->names[i]);
    json_close_array(fields->writer);
}

/* A word that a later release adds counts as the most doubtful one. */
static void describe_frame(const struct document *document, struct fields *fields,
                           struct flat_frame *frame)
{
    struct site *site = &frame->site;
    fields->is_completed = true;
    field_address(fields, "address", &site->address);
    describe_verdict(fields, &site->verdict);
    FIELD_WORD(fields, "kind", &site->kind, site_kinds, SITE_RETURN);
    FIELD_WORD(fields, "trust", &frame->trust, trusts, TRUST_SCAN);
    if (!document->report->source || document->report->has_new_culprit)
        field_flag(fields, "culprit", &frame->is_culprit);
    else
        field_copy(fields, "culprit");
    if (site->image ||
        (fields_are_read(fields) && json_member(fields->stored, "image", JSON_IS_NUMBER))) {
        int64_t image = site->image ? document->image_numbers[site->image->index] : 0;
        FIELD_INTEGER(fields, "image", &image);
        field_address(fields, "offset", &site->offset);
        if (!site->image && (uint64_t)image < document->report->image_count)
            site->image = document->report->images[image];
    }
    field_text(fields, "function", &frame->call.function);
    field_text(fields, "file", &frame->call.file);
    FIELD_NONZERO(fields, "line", &frame->call.line);
    FIELD_NONZERO(fields, "column", &frame->call.column);
    FIELD_WORD(fields, "language", &site->script, script_language_names, SCRIPT_NONE);
    field_flag(fields, "unpaired", &site->is_unpaired);
    field_flag(fields, "builtin", &site->is_builtin);
    FIELD_WORD(fields, "source_language", &frame->call.language, languages, LANGUAGE_OTHER);
    field_flag(fields, "name_guessed", &frame->call.is_name_guessed);
    describe_sharers(document->report, fields, site, frame->inlined);
    field_flag(fields, "inlined", &frame->inlined);
    field_flag(fields, "tail_call", &frame->is_tail_call);
    field_flag(fields, "fault", &frame->is_fault);
    field_flag(fields, "follows_gap", &frame->follows_gap);
    field_flag(fields, "signal_return", &site->is_signal_return);
}

static void describe_variable(struct fields *fields, struct variable *variable)
{
    field_text(fields, "name", &variable->name);
    field_text(fields, "type", &variable->type);
    field_text(fields, "value", &variable->value);
    if (variable->is_argument || fields_are_read(fields)) {
        field_flag(fields, "argument", &variable->is_argument);
    } else if (!field_copy(fields, "argument")) {
        json_put_bool(fields->writer, "argument", false);
    }
    field_flag(fields, "unreadable", &variable->is_unreadable);
}

static void read_variables(struct report *report, struct json *stored, struct stack *stack,
                           const struct frame *frame)
{
    struct json *all = json_member(stored, "variables", JSON_IS_ARRAY);
    if (!all)
        return;
    struct variable_list list = {frame->site, frame->index, .count = json_length(all)};
    list.all = arena_alloc(&report->arena, list.count * sizeof *list.all);
    for (size_t i = 0; i < list.count; i++) {
        describe_variable(&(struct fields){.stored = json_element(all, i)}, &list.all[i]);
        if (!list.all[i].name)
            list.all[i].name = "";
    }
    variables_add_list(stack, &report->arena, list);
}

static void write_variables(const struct document *document, struct fields *outer,
                            const struct variable_list *variables)
{
    static const char key[] = "variables";
    int64_t wanted = document->view->options.variables;
    struct fields list, one;
    if (!variables || wanted == VARIABLES_NO) {
        field_drop(outer, key);
        return;
    }
    if (!fields_open_list(&list, outer, key, true))
        return;
    for (size_t i = 0; i < variables->count; i++) {
        struct variable variable = variables->all[i];
        if (variable_is_shown(&variable, wanted) &&
            fields_open_element(&one, &list, json_element(list.stored, i))) {
            describe_variable(&one, &variable);
            fields_close(&one);
        }
    }
    fields_close_list(&list);
}

/* Frames share a site only if they say the same. */
static bool are_alike(const struct site *site, const struct flat_frame *frame)
{
    const char *one = site->calls->function, *other = frame->call.function;
    return site->image == frame->site.image && site->offset == frame->site.offset &&
           site->is_signal_return == frame->site.is_signal_return &&
           site->calls->line == frame->call.line && site->calls->column == frame->call.column &&
           site->sharers.count == frame->site.sharers.count && !site->verdict.poison &&
           !frame->site.verdict.poison && (one && other ? strcmp(one, other) == 0 : one == other);
}

static struct site *site_for(struct report *report, const struct flat_frame *frame,
                             bool is_resolved)
{
    const struct site *read = &frame->site;
    /* Withheld sites all have the address 0, and may yet differ. */
    bool is_sought = !is_resolved && read->verdict.is_shown;
    struct site *site = is_sought ? report_find_site(report, read->address, read->kind) : NULL;
    if (site && are_alike(site, frame))
        return site;
    site = is_sought ? report_add_site(report, read->address, read->kind)
                     : arena_alloc(&report->arena, sizeof *site);
    struct source_call *call = arena_alloc(&report->arena, sizeof *call);
    *call = frame->call;
    *site = *read;
    site->calls = call;
    site->call_count = 1;
    return site;
}

static void read_frame(const struct document *document, struct json *stored, struct stack *stack)
{
    struct report *report = document->report;
    if (!json_string_of(stored, "address")) {
        struct site *gap = arena_alloc(&report->arena, sizeof *gap);
        gap->omitted = (uint32_t)MAX(0, MIN(json_integer_of(stored, "omitted"), INT32_MAX));
        stack_push(stack, gap, TRUST_CONTEXT)->is_gap = true;
        return;
    }
    struct flat_frame read = {0};
    describe_frame(document, &(struct fields){.stored = stored}, &read);
    const struct frame *callee = stack->count ? &stack->frames[stack->count - 1] : NULL;
    bool is_resolved = read.call.file || read.site.script || read.inlined || read.is_tail_call ||
                       (callee && callee->inlined && !callee->site->script);
    struct frame *frame = stack_push(stack, site_for(report, &read, is_resolved), read.trust);
    frame->inlined = read.inlined;
    frame->is_fault = read.is_fault;
    frame->follows_gap = read.follows_gap;
    frame->is_tail_call = read.is_tail_call;
    read_variables(report, stored, stack, frame);
}

static void write_frame(const struct document *document, struct fields *fields,
                        const struct frame *frame, bool inlined)
{
    struct flat_frame flat = {
        *frame->site,    *frame_call(frame), frame->trust,        inlined,
        frame->is_fault, frame->follows_gap, frame->is_tail_call, frame == document->culprit};
    /* Readers tell a frame from a gap by its address, so even a withheld one has the field. */
    if (!flat.site.verdict.is_shown)
        flat.site.address = 0;
    if (!frame->is_gap)
        describe_frame(document, fields, &flat);
}

static void write_frames(const struct document *document, struct fields *list,
                         const struct stack *stack, int64_t limit)
{
    struct frame_walk walk;
    frame_walk_init(&walk, stack, limit, document->view->options.top);
    for (struct shown_frame shown; frame_walk_next(&walk, &shown);) {
        /* The calls that a stored frame has expanded into all have its index. */
        struct json *stored = shown.frame ? json_element(list->stored, shown.frame->index) : NULL;
        if (stored && shown.frame->is_tail_call && !json_flag_of(stored, "tail_call"))
            stored = NULL; /* it is new, and that element is its caller's */
        struct fields fields;
        if (!fields_open_element(&fields, list, stored))
            continue;
        if (shown.frame && shown.omitted == shown.frame->site->omitted)
            write_frame(document, &fields, shown.frame, shown.frame->inlined);
        else
            FIELD_INTEGER(&fields, "omitted", &(int64_t){(int64_t)shown.omitted});
        write_variables(document, &fields, shown.frame ? variables_of(stack, shown.frame) : NULL);
        fields_close(&fields);
    }
}

void describe_stack(const struct document *document, struct fields *outer, const char *key,
                    struct stack *stack, int64_t limit)
{
    struct fields list;
    if (!fields_open_list(&list, outer, key, !outer->stored))
        return;
    for (size_t i = 0; fields_are_read(&list) && i < json_length(list.stored); i++)
        read_frame(document, json_element(list.stored, i), stack);
    if (list.writer)
        write_frames(document, &list, stack, limit);
    fields_close_list(&list);
}

void describe_origin(const struct document *document, struct fields *outer, const char *key,
                     struct stack *origin)
{
    struct fields fields;
    if (!fields_open(&fields, outer, key, origin->count))
        return;
    /* It stands alone, and so is not shown as inlined. */
    if (fields_are_read(&fields))
        read_frame(document, fields.stored, origin);
    else
        write_frame(document, &fields, stack_origin(origin),
                    json_flag_of(fields.stored, "inlined"));
    fields_close(&fields);
}
