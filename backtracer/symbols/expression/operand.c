#include "backtracer/symbols/expression/operand.h"

#include <dwarf.h>

#include "backtracer/symbols/dataflow/observation.h"
#include "backtracer/symbols/dataflow/used_bits.h"
#include "backtracer/symbols/expression/call_path.h"
#include "backtracer/symbols/variables/types.h"

enum {
    LOOK_AHEAD_MAX = 24
};

static const struct goal A_POINTER = {GOAL_POINTER, sizeof(uint64_t)};

/* `operand` is the sum whose value the question has. */
static bool is_null(const struct operand_site *site, const struct sum *operand,
                    const struct sum *pointer)
{
    const struct question *question = site->question;
    struct observation seen = {site->trace, site->step, &question->registers,
                               question->has_value ? *operand : SUM_UNKNOWN, question->value};
    uint64_t value;
    if (observation_solve(&seen, pointer, &value))
        return !value;
    /* No index takes a sound pointer to just zero. */
    struct sum distance = sum_add(seen.address, -1, *pointer);
    return !distance.is_unknown && (uint64_t)distance.offset == question->value;
}

static struct answer answer_with(const struct operand_site *site, const struct path *path,
                                 const struct sum *operand)
{
    if (!path->fit)
        return (struct answer){0};
    return (struct answer){path->fit > FIT_POINTER ? path->spelling.text : NULL, path->pointer,
                           path->pointer && is_null(site, operand, &path->pointer_value),
                           path->is_pointer_vtable};
}

/* The load of a method's address from the vtable that this instruction has loaded, if one follows.
 */
static struct sum find_method_slot(const struct operand_site *site)
{
    const struct code *code = site->trace->code;
    int end = MIN(site->step + LOOK_AHEAD_MAX, code->instruction_count);
    for (int step = site->step + 1; step < end; step++) {
        struct flow flow = code_flow(code, step);
        for (size_t i = 0; i < flow.move_count; i++) {
            struct sum address = trace_address(site->trace, step, i);
            const struct atom *table = address.count == 1 ? address.terms->atom : NULL;
            if (flow.moves[i].kind == FLOW_LOAD && table && table->kind == ATOM_LOAD &&
                table->step == site->step)
                return address;
        }
    }
    return SUM_UNKNOWN;
}

static struct answer name_address(const struct operand_site *site, struct naming *naming)
{
    struct flow flow = code_flow(site->trace->code, site->step);
    size_t move = site->question->move;
    if (move >= flow.move_count)
        return (struct answer){0};
    struct goal goal = {GOAL_ANYTHING, flow.moves[move].size,
                        .bits = used_bits_find(site->trace, site->step, move),
                        .is_signed = flow.moves[move].is_signed};
    struct path path = naming_place(naming, trace_address(site->trace, site->step, move), goal);
    struct answer answer = answer_with(site, &path, &naming->named);
    if (path.fit > FIT_POINTER && path.is_vtable) {
        struct path call = naming_place(naming, find_method_slot(site), A_POINTER);
        answer.expression = call.is_method ? call.spelling.text : NULL;
    } else if (path.fit == FIT_EXACT && flow.target_register != FLOW_NO_REGISTER) {
        struct path call = call_path_of(&naming->finder, path);
        answer.expression = call.fit ? call.spelling.text : answer.expression;
    } else if (path.spelling.hidden &&
               (path.spelling.through || answer.expression == path.pointer)) {
        answer.expression = NULL;
    }
    /* That a pointer is null says it all. Any other is worth naming by what it leads to. */
    if (path.fit == FIT_POINTER && !answer.is_null)
        answer.expression = path.bytes;
    return answer;
}

static struct sum after_moves(const struct operand_site *site, int reg)
{
    return trace_register(site->trace, site->step, FLOW_MOVES_MAX, reg);
}

static struct answer name_target(const struct operand_site *site, struct naming *naming)
{
    struct flow flow = code_flow(site->trace->code, site->step);
    struct path function = naming_value(naming, after_moves(site, flow.target_register), A_POINTER);
    struct path call = call_path_of(&naming->finder, function);
    if (call.fit != FIT_EXACT)
        return (struct answer){0};
    return (struct answer){call.spelling.text, call.is_method ? NULL : function.spelling.text,
                           !call.is_method && site->question->has_value && !site->question->value};
}

static bool keeps_bytes(const struct sum *sum, uint64_t size)
{
    for (const struct term *term = sum->terms; term < sum->terms + sum->count; term++) {
        if (term->width < (term->atom->kind == ATOM_LOAD ? MIN(term->atom->size, size) : size))
            return false;
    }
    return true;
}

/* A cast may have cut off the part that is not zero. */
static bool is_all_divisor(const struct operand_site *site, const struct naming *naming,
                           const struct path *path)
{
    uint64_t size = path->type.file ? type_size(path->type) : 0;
    return size < sizeof(uint64_t) || (site->question->has_value && path->fit == FIT_EXACT &&
                                       keeps_bytes(&naming->named, size));
}

static struct answer name_divisor(const struct operand_site *site, struct naming *naming)
{
    struct sum divisor = after_moves(site, code_flow(site->trace->code, site->step).divisor);
    struct path path = naming_value(naming, divisor, (struct goal){GOAL_INTEGER});
    const char *text = path.fit && is_all_divisor(site, naming, &path) ? path.spelling.text : NULL;
    return (struct answer){text, text, text};
}

static bool points_to_record(struct path *pointer)
{
    struct dwarf_entry target;
    return type_peeled_of(pointer->type, &target) && type_is_record(&target);
}

static struct answer name_pointer(const struct operand_site *site, struct naming *naming,
                                  struct sum value)
{
    struct path held = naming_value(naming, value, A_POINTER);
    bool is_string = strncmp(site->call.name, "str", 3) == 0;
    bool is_held = held.fit && !held.is_vtable && !held.is_method && !held.spelling.hidden;
    if (naming->is_ambiguous)
        return (struct answer){0};
    struct answer whole = {held.spelling.text, held.spelling.text, is_null(site, &value, &value)};
    if (is_held && !(is_string && points_to_record(&held)))
        return whole;

    struct path place = naming_place(naming, value, (struct goal){GOAL_START});
    if (!place.fit || !place.type.file || place.spelling.hidden || place.spelling.through)
        return is_held ? whole : (struct answer){0};
    struct answer answer = answer_with(site, &place, &naming->named);
    if (dwarf_tag(&place.type.die) != DW_TAG_array_type)
        answer.expression = arena_format(site->trace->arena, "&%s", answer.expression);
    return answer;
}

static struct answer name_argument(const struct operand_site *site, struct naming *naming)
{
    const struct library_call *call = &site->call;
    struct answer answer = name_pointer(
        site, naming, trace_register(site->trace, site->step, 0, flow_arguments[call->argument]));
    if (answer.expression)
        answer.expression = arena_format(site->trace->arena, "%s(%s%s%s)", call->name,
                                         call->argument ? "..., " : "", answer.expression,
                                         call->argument + 1 < call->argument_count ? ", ..." : "");
    return answer;
}

struct answer operand_name(const struct operand_site *site, struct naming *naming)
{
    switch (site->question->operand) {
    case FAULT_ADDRESS:
        return name_address(site, naming);
    case FAULT_TARGET:
        return name_target(site, naming);
    case FAULT_DIVISOR:
        return name_divisor(site, naming);
    default:
        return name_argument(site, naming);
    }
}
