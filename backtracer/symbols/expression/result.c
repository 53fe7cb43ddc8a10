#include "backtracer/symbols/expression/result.h"

#include <dwarf.h>

#include "backtracer/symbols/calls/folded_code.h"
#include "backtracer/symbols/dwarf/call_site.h"
#include "backtracer/symbols/expression/call_path.h"
#include "backtracer/symbols/variables/types.h"

enum {
    CALLEES_MAX = 8
};

static bool find_callee(struct naming *naming, const struct atom *result,
                        struct dwarf_entry *function)
{
    uint64_t target = naming->trace->code->steps[result->step].target;
    struct source_lookup *source = naming->finder.source;
    if (!target || target == UINT64_MAX || naming->callee_count++ >= CALLEES_MAX)
        return false;
    struct address_list address = {&target, 1};
    struct symbol_match symbol = {0};
    symbol_table_match(&naming->globals->symbols, &address, &symbol);
    if (!symbol.name) /* a stub, whose lack of DWARF only a search of every unit would show */
        return false;
    const struct source_finding *finding = source_lookup_find(source, &address, &symbol);
    if (!finding->scope)
        return false;
    *function = scope_outermost(finding->scope)->entry;
    /* A copy that the optimiser has made may take and return other things. */
    return !strchr(symbol.name, '.') &&
           call_site_function_entry(&function->die, finding->unit->tree.base_address) == target &&
           !folded_code_is_at(naming->globals->survey, target, finding);
}

static struct sum argument_of(struct naming *naming, const struct atom *result, int number)
{
    return trace_register(naming->trace, result->step, 0, flow_arguments[number]);
}

static bool find_class(struct dwarf_entry method, struct dwarf_entry *class)
{
    struct dwarf_entry this;
    return dwarf_entry_inherit(&method, DW_AT_object_pointer) &&
           dwarf_entry_follow(&method, DW_AT_object_pointer, &this) &&
           type_peeled_of(this, class) && type_peeled_of(*class, class);
}

/* The text is NULL if the call cannot be spelled. */
static struct spelling spell_call(struct naming *naming, const struct atom *result,
                                  struct dwarf_entry function)
{
    const struct speller *speller = &naming->finder.speller;
    const char *name = dwarf_entry_name(function);
    struct dwarf_entry class, declaration = function;
    if (!name || *name == '_' || speller->is_rust)
        return (struct spelling){0};
    dwarf_entry_inherit(&declaration, DW_AT_name);
    const char *call = arena_format(speller->arena, "%.*s(%s)", (int)strcspn(name, "<"), name,
                                    call_path_arguments(declaration));
    bool is_operator = strncmp(name, "operator", strlen("operator")) == 0;
    if (!find_class(function, &class))
        return (struct spelling){is_operator ? NULL : call};

    struct goal goal = {GOAL_RECORD, .record = dwarf_entry_name(class)};
    struct path object =
        goal.record ? naming_place(naming, argument_of(naming, result, 0), goal) : (struct path){0};
    if (object.fit != FIT_EXACT)
        return (struct spelling){0};
    if (!is_operator)
        return spell_member(speller, object.spelling, class, call);
    if (strcmp(name, "operator->") == 0)
        return (struct spelling){object.spelling.text};
    if (strcmp(name, "operator*") == 0 && !*call_path_arguments(declaration)) {
        struct spelling target = spell_target(speller, object.spelling, false, NULL);
        target.is_overloaded = true;
        return target;
    }
    if (strcmp(name, "operator[]") != 0)
        return (struct spelling){0};
    struct sum index = argument_of(naming, result, 1);
    const char *text = naming->finder.name_integer(&naming->finder, &index);
    return spell_element(speller, object.spelling, text ? text : "...");
}

static struct path name_result(struct naming *naming, const struct atom *result)
{
    struct dwarf_entry function;
    struct path path = {FIT_EXACT};
    /* A record may be returned through a first argument that the source does not have. */
    if (!find_callee(naming, result, &function) || !type_peeled_of(function, &path.type) ||
        type_is_record(&path.type))
        return (struct path){0};
    path.spelling = spell_call(naming, result, function);
    return path.spelling.text ? path : (struct path){0};
}

struct path result_through(struct naming *naming, struct atom *result, struct sum distance,
                           struct goal goal)
{
    struct path pointer = name_result(naming, result);
    struct sum value = sum_of_atom(result);
    if (!pointer.fit || !type_is_pointer(&pointer.type))
        return (struct path){0};
    struct path path = path_through(&naming->finder, pointer, &value, distance, goal);
    /* To call an element null would speak of its value. */
    if (dwarf_tag(&pointer.type.die) != DW_TAG_pointer_type)
        path.pointer = pointer.spelling.through;
    return path;
}

struct path result_value(struct naming *naming, struct atom *result, struct goal goal)
{
    struct path path = name_result(naming, result);
    return path.fit && dwarf_tag(&path.type.die) != DW_TAG_reference_type
               ? path_into(&naming->finder, path, sum_constant(0), goal)
               : (struct path){0};
}
