#include "backtracer/output/trackers/sentry_stack.h"

#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/output/trackers/incident.h"
#include "backtracer/report/identity/culprit.h"
#include "backtracer/report/script_frames.h"
#include "backtracer/report/variables.h"

void sentry_put_text(struct sentry_writer *writer, const char *key, const char *text)
{
    json_put_string(&writer->json, incident_clip(writer->arena, key, writer->text_max),
                    incident_clip(writer->arena, text, writer->text_max));
}

/* Of two with one name, as in nested scopes, an object can hold only the last. */
static bool is_shadowed(const struct variable_list *list, size_t index)
{
    for (size_t i = index + 1; i < list->count; i++) {
        if (strcmp(list->all[i].name, list->all[index].name) == 0)
            return true;
    }
    return false;
}

static void put_variables(struct sentry_writer *writer, const struct variable_list *list)
{
    int64_t wanted = writer->view->options.variables;
    if (!list || wanted == VARIABLES_NO || writer->drops_variables)
        return;
    json_open_object(&writer->json, "vars");
    for (size_t i = 0; i < MIN(list->count, writer->items_max); i++) {
        const struct variable *variable = &list->all[i];
        const char *absence = variable->is_unreadable ? "<unreadable>" : "<optimised out>";
        if (variable_is_shown(variable, wanted) &&
            (wanted != VARIABLES_ALL || !is_shadowed(list, i)))
            sentry_put_text(writer, variable->name, variable->value ? variable->value : absence);
    }
    json_close_object(&writer->json);
}

/*
 * Given debug files, Sentry replaces each native frame by all the calls that are inlined at its
 * address. A frame that we have expanded already must not be native, or they would be repeated.
 */
static bool is_native(const struct stack *stack, const struct frame *frame)
{
    bool holds_calls = frame > stack->frames && frame[-1].inlined && !frame[-1].site->script;
    return !frame->site->script && !frame->inlined && !frame->is_tail_call && !holds_calls;
}

static const char *platform_of(const struct stack *stack, const struct frame *frame)
{
    if (frame->site->script)
        return frame->site->script == SCRIPT_JAVASCRIPT
                   ? "node"
                   : script_language_names[frame->site->script];
    return is_native(stack, frame) ? "native" : "other";
}

/*
 * Sentry takes the first address that it looks up for the thread's own. Where that one is kept from
 * it, the first is a return address, and would be given the line after its call.
 */
static bool hides_first_address(const struct stack *stack)
{
    const struct frame *frame = stack->frames;
    while (frame->site->script && frame + 1 < stack->frames + stack->count)
        frame++;
    return !is_native(stack, frame) || !frame->site->verdict.is_shown;
}

/* The schema has no field for a doubt. */
static const char *function_of(struct sentry_writer *writer, const struct frame *frame)
{
    const struct site *site = frame->site;
    const char *function = frame_call(frame)->function;
    if (site->script)
        return function;
    if (site->is_signal_return)
        return "<signal handler called>";
    if (!function && !site->verdict.is_shown)
        return arena_format(writer->arena, "<%s>", verdict_withheld(&site->verdict));
    if (function && (frame->trust == TRUST_SCAN || frame_call(frame)->is_name_guessed))
        return arena_format(writer->arena, "%s [guess]", function);
    return function;
}

static void put_frame(struct sentry_writer *writer, const struct stack *stack,
                      const struct frame *frame, bool has_scripts)
{
    struct json_writer *json = &writer->json;
    const struct site *site = frame->site;
    const struct source_call *call = frame_call(frame);
    json_open_object(json, NULL);
    sentry_put_text(writer, "function", function_of(writer, frame));
    if (call->file) {
        sentry_put_text(writer, "filename", basename(call->file));
        sentry_put_text(writer, "abs_path", call->file);
    }
    if (call->line)
        json_put_integer(json, "lineno", call->line);
    if (call->column)
        json_put_integer(json, "colno", call->column);
    if (!site->script && site->verdict.is_shown)
        json_put_address(json, "instruction_addr", site->address);
    if (!site->script && site->image)
        sentry_put_text(writer, "package", site->image->path);
    json_put_string(json, "platform", platform_of(stack, frame));
    json_put_bool(json, "in_app", culprit_is_programs_own(stack, frame, has_scripts));
    put_variables(writer, variables_of(stack, frame));
    json_close_object(json);
}

static void put_gap(struct sentry_writer *writer, const char *words)
{
    json_open_object(&writer->json, NULL);
    json_put_string(&writer->json, "function", words);
    json_put_bool(&writer->json, "in_app", false);
    json_close_object(&writer->json);
}

/* Tail calls that were lost inside an interpreter would read as a hole in the script's stack. */
static bool follows_hole(const struct stack *stack, const struct frame *frame)
{
    return frame && frame->follows_gap && frame > stack->frames &&
           !(frame->trust == TRUST_CFI && frame_is_evaluator(frame - 1));
}

/* Returns how many there are. A limit lets an interpreter's frames pass, so it may have to fall. */
static size_t choose_frames(const struct sentry_writer *writer, const struct stack *stack,
                            struct shown_frame *chosen)
{
    const struct options *options = &writer->view->options;
    int64_t limit = (int64_t)writer->items_max;
    if (options->limit != OPTION_UNLIMITED)
        limit = MIN(limit, options->limit);
    for (;; limit /= 2) {
        struct frame_walk walk;
        frame_walk_init(&walk, stack, limit, options->top);
        size_t count = 0, holes = 0;
        while (count < writer->items_max && frame_walk_next(&walk, &chosen[count]))
            holes += follows_hole(stack, chosen[count++].frame);
        if ((walk.next == stack->count && count + holes <= writer->items_max) || limit == 1)
            return count;
    }
}

bool sentry_registers_fit_stack(const struct report_thread *thread)
{
    for (size_t i = 1; i < thread->stack.count; i++) {
        if (thread->stack.frames[i].is_fault)
            return false;
    }
    return thread->stack.count;
}

void sentry_put_registers(struct sentry_writer *writer, const char *key,
                          const struct report_thread *thread)
{
    if (!view_shows_registers(writer->view, thread))
        return;
    json_open_object(&writer->json, key);
    for (size_t i = 0; i < MIN(thread->register_count, writer->items_max); i++) {
        const struct report_register *one = &thread->registers[i];
        if (one->verdict.is_shown)
            json_put_address(&writer->json,
                             incident_clip(writer->arena, one->name, writer->text_max), one->value);
    }
    json_close_object(&writer->json);
}

void sentry_put_stacktrace(struct sentry_writer *writer, const struct report_thread *thread)
{
    const struct stack *stack = &thread->stack;
    if (!stack->count)
        return;
    bool has_scripts = script_frames_find(stack, 0) < stack->count;
    AUTO_FREE struct shown_frame *chosen = alloc_zeroed(writer->items_max, sizeof *chosen);
    json_open_object(&writer->json, "stacktrace");
    json_open_array(&writer->json, "frames");
    for (size_t i = choose_frames(writer, stack, chosen); i--;) {
        const struct frame *frame = chosen[i].frame;
        if (chosen[i].omitted)
            put_gap(writer, arena_format(writer->arena, "<%zu frames omitted>", chosen[i].omitted));
        else if (frame->is_gap)
            put_gap(writer, "<unknown>");
        else
            put_frame(writer, stack, frame, has_scripts);
        if (follows_hole(stack, frame))
            put_gap(writer, "<frames are missing here>");
    }
    json_close_array(&writer->json);
    if (hides_first_address(stack))
        json_put_string(&writer->json, "instruction_addr_adjustment", "all");
    if (sentry_registers_fit_stack(thread))
        sentry_put_registers(writer, "registers", thread);
    json_close_object(&writer->json);
}

void sentry_put_thread(struct sentry_writer *writer, const struct report_thread *thread,
                       bool has_stack)
{
    const struct report *report = writer->view->report;
    struct json_writer *json = &writer->json;
    json_open_object(json, NULL);
    json_put_integer(json, "id", (uint32_t)thread->tid);
    sentry_put_text(writer, "name", report_thread_best_name(thread));
    json_put_bool(json, "crashed", thread->crashed);
    json_put_flag(json, "current",
                  thread == report->threads[0] && report_has_thread_at_fault(report));
    json_put_flag(json, "main", thread->tid == report->pid);
    json_put_string(json, "state", report_state_names[thread->state]);
    if (has_stack)
        sentry_put_stacktrace(writer, thread);
    json_close_object(json);
}

/* The first 16 bytes of the build ID, as a UUID whose first three fields are little-endian. */
static const char *debug_id_of(struct arena *arena, const char *build_id)
{
    static const size_t order[] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
    char *id = arena_string(arena, "00000000-0000-0000-0000-000000000000"), *at = id;
    size_t size = strlen(build_id) / 2;
    for (size_t i = 0; i < COUNT_OF(order); i++, at += 2) {
        at += *at == '-';
        if (order[i] < size)
            memcpy(at, build_id + 2 * order[i], 2);
    }
    return id;
}

static void put_image(struct sentry_writer *writer, const struct report_image *image)
{
    struct json_writer *json = &writer->json;
    json_open_object(json, NULL);
    json_put_string(json, "type", "elf");
    sentry_put_text(writer, "code_file", image->path);
    sentry_put_text(writer, "code_id", image->build_id);
    json_put_string(json, "debug_id", debug_id_of(writer->arena, image->build_id));
    json_put_address(json, "image_addr", image->base);
    if (image->size > 0)
        json_put_integer(json, "image_size", image->size);
    json_close_object(json);
}

static bool is_first_of_package(const struct report *report, size_t index)
{
    const struct report_package *package = &report->images[index]->package;
    for (size_t i = 0; package->name && i < index; i++) {
        const char *other = report->images[i]->package.name;
        if (other && strcmp(other, package->name) == 0)
            return false;
    }
    return package->name;
}

void sentry_put_images(struct sentry_writer *writer)
{
    const struct report *report = writer->view->report;
    struct json_writer *json = &writer->json;
    AUTO_FREE bool *listed = view_listed_images(writer->view);
    json_open_object(json, "debug_meta");
    json_open_array(json, "images");
    for (size_t i = 0, count = 0; i < report->image_count; i++) {
        if (listed[i] && report->images[i]->build_id && count++ < writer->items_max)
            put_image(writer, report->images[i]);
    }
    json_close_array(json);
    json_close_object(json);

    json_open_object(json, "modules");
    for (size_t i = 0; i < MIN(report->image_count, writer->items_max); i++) {
        const struct report_package *package = &report->images[i]->package;
        if (is_first_of_package(report, i))
            sentry_put_text(writer, package->name, package->version);
    }
    json_close_object(json);
}
