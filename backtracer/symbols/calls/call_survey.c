#include "backtracer/symbols/calls/call_survey.h"

#include <dwarf.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/calls/folded_code.h"
#include "backtracer/symbols/calls/machine_call.h"
#include "backtracer/symbols/dwarf/source_naming.h"
#include "backtracer/symbols/elf/plt_names.h"

enum {
    NODES_MAX = 256, /* each costs a pass over the symbol table */
    JUMPS_MAX = 256  /* of one function */
};

static bool is_sound(const struct call_survey *survey)
{
    return !survey->source || source_lookup_is_sound(survey->source);
}

static void want(struct call_survey *survey, const struct call_target *target)
{
    if (!call_target_is_known(target) || survey->node_count == NODES_MAX ||
        call_node_find(survey->nodes, target))
        return;
    call_node_obtain(&survey->nodes, target, &survey->arena);
    survey->node_count++;
}

static struct call_target target_of(const struct call_survey *survey, const struct call_site *call,
                                    uint64_t base_address)
{
    if (call->is_unnamed && call->kind == SITE_RETURN)
        return (struct call_target){.address =
                                        machine_call_target(survey->image_file, call->address)};
    return call_site_target(call, base_address);
}

/* A function whose jumps are being read. */
struct opening {
    struct call_node *node;
    struct symbol_match match;
    struct call_sites sites;
    uint64_t base_address;
};

static int compare_openings(const void *a, const void *b)
{
    return COMPARE(((const struct opening *)a)->match.start,
                   ((const struct opening *)b)->match.start);
}

static void list_jumps(struct call_survey *survey, struct opening *opening,
                       const struct source_finding *finding)
{
    struct call_node *node = opening->node;
    struct scope *function = scope_outermost(finding->scope);
    /* Assembly lists no calls. It jumps to more of its kind, if at all. */
    if (finding->unit &&
        dwarf_entry_number(&finding->unit->root, DW_AT_language, 0) == DW_LANG_Mips_Assembler)
        node->kind = NODE_COMPLETE;
    if (!finding->unit || !function)
        return;
    struct call_sites *sites = &opening->sites;
    call_sites_init(sites, function->entry);
    size_t count = 0;
    for (size_t i = 0; i < sites->count; i++) {
        if (sites->all[i].is_tail_call)
            sites->all[count++] = sites->all[i];
    }
    if (!sites->has_all_tail_calls || count > JUMPS_MAX)
        return;
    opening->base_address = finding->unit->tree.base_address;
    node->kind = NODE_COMPLETE;
    node->jump_count = count;
    node->jumps = arena_alloc(&survey->arena, count * sizeof *node->jumps);
    for (size_t i = 0; i < count; i++)
        node->jumps[i].site =
            (struct site){.kind = sites->all[i].kind, .offset = sites->all[i].address};
}

static void describe_jumps(struct call_survey *survey, struct opening *opening,
                           const struct source_finding *function)
{
    struct call_node *node = opening->node;
    AUTO_FREE uint64_t *at = alloc_zeroed(node->jump_count, sizeof *at);
    for (size_t i = 0; i < node->jump_count; i++)
        at[i] = site_lookup_offset(&node->jumps[i].site);
    struct source_finding *findings = source_lookup_within(
        survey->source, function->unit, scope_outermost(function->scope)->entry,
        &(struct address_list){at, node->jump_count});
    struct source_round round = {0};
    while (source_lookup_round(survey->source, &round)) {
        for (size_t i = 0; i < node->jump_count; i++) {
            node->jumps[i].target =
                target_of(survey, &opening->sites.all[i], opening->base_address);
            source_naming_describe(survey->source, &findings[i], opening->match.name,
                                   &node->jumps[i].site, &survey->arena);
        }
    }
    for (size_t i = 0; i < node->jump_count; i++)
        want(survey, &node->jumps[i].target);
}

/* Of a function that gcc has folded and that needs an address of its own, it describes no code. */
static void read_folding(struct call_survey *survey, struct opening *opening,
                         const struct source_finding *finding)
{
    struct call_node *node = opening->node;
    uint64_t start = opening->match.start;
    if (node->kind != NODE_OPAQUE || !finding->unit || finding->scope ||
        !dwarf_haschildren(&finding->unit->tree.root.die))
        return;
    struct call_target target = {.address = machine_call_jump(survey->image_file, start)};
    if (!target.address)
        return;
    node->kind = NODE_COMPLETE;
    node->jump_count = 1;
    node->jumps = arena_alloc(&survey->arena, sizeof *node->jumps);
    *node->jumps = (struct call_jump){target, {.kind = SITE_PC, .offset = start}, true};
    for (struct source_round round = {0}; source_lookup_round(survey->source, &round);) {
        struct source_call *call = source_naming_describe(
            survey->source, finding, opening->match.name, &node->jumps->site, &survey->arena);
        call->line = call->column = 0;
    }
    want(survey, &target);
}

static void open_functions(struct call_survey *survey, struct opening *openings, size_t count)
{
    qsort(openings, count, sizeof *openings, compare_openings);
    AUTO_FREE uint64_t *at = alloc_zeroed(count, sizeof *at);
    AUTO_FREE struct symbol_match *matches = alloc_zeroed(count, sizeof *matches);
    AUTO_FREE struct function_symbols *symbols = alloc_zeroed(count, sizeof *symbols);
    struct address_list addresses = {at, count};
    for (size_t i = 0; i < count; i++)
        at[i] = openings[i].match.start;
    symbol_table_match(&survey->table, &addresses, matches);
    function_symbols_find(&survey->table, &addresses, matches, symbols, &survey->arena);
    struct source_finding *findings =
        survey->source ? source_lookup_find(survey->source, &addresses, matches) : NULL;

    for (size_t i = 0; i < count; i++) {
        struct call_node *node = openings[i].node;
        openings[i].match = matches[i];
        node->symbols = symbols[i].all;
        if (!node->symbols.count)
            node->kind = NODE_UNKNOWN;
        if (!node->symbols.count || !findings)
            continue;
        /* Of folded functions, the one that was called has the jumps that count. */
        struct folded_code folded = {survey, at[i], &symbols[i], &findings[i], .start = at[i]};
        struct source_finding own = findings[i];
        if (!folded_code_choose(&folded, node->target.name, &own, &openings[i].match.name))
            continue;
        list_jumps(survey, &openings[i], &own);
        if (node->jump_count)
            describe_jumps(survey, &openings[i], &own);
        read_folding(survey, &openings[i], &own);
        call_sites_deinit(&openings[i].sites);
        node->is_replaceable = node->jump_count && node->target.kind == TARGET_OWN &&
                               node->target.name &&
                               plt_names_has_stub(survey->image_file, node->target.name);
    }
}

static struct resolved_target resolve(struct call_survey *survey, const struct call_target *target)
{
    if (target->kind != TARGET_IN_CODE)
        return function_symbols_resolve(&survey->table, target);
    const char *name = machine_call_import(survey->image_file, target->address, &survey->arena);
    return (struct resolved_target){name ? NODE_IMPORTED : NODE_UNKNOWN, .symbol = name};
}

/* A level at a time, since compressed DWARF is best read in one direction. False at the end. */
static bool send_level(struct call_survey *survey)
{
    struct call_node *level = survey->nodes;
    if (!level || !level->is_wanted)
        return false;
    AUTO_FREE struct opening *openings = alloc_zeroed(survey->node_count, sizeof *openings);
    size_t count = 0;
    for (struct call_node *node = level; node && node->is_wanted; node = node->next) {
        struct resolved_target resolved = resolve(survey, &node->target);
        node->kind = resolved.kind;
        if (resolved.kind == NODE_OPAQUE)
            openings[count++] = (struct opening){node, {.start = resolved.address}};
        if (resolved.kind == NODE_IMPORTED) {
            node->symbols = (struct name_list){arena_alloc(&survey->arena, sizeof(char *)), 1};
            node->symbols.names[0] = resolved.symbol;
        }
    }
    if (count)
        open_functions(survey, openings, count);
    if (!is_sound(survey))
        return false;
    for (struct call_node *node = level; node && node->is_wanted; node = node->next) {
        node->is_wanted = false;
        results_add_node(survey->results, node);
    }
    return true;
}

void call_survey_begin(struct call_survey *survey, const struct source_finding *findings)
{
    size_t count = survey->addresses->count;
    survey->findings = findings;
    survey->facts = arena_alloc(&survey->arena, count * sizeof *survey->facts);
    survey->calls = arena_alloc(&survey->arena, count * sizeof *survey->calls);
    CLEANUP(call_sites_deinit) struct call_sites sites = {0};
    struct scope *indexed = NULL;
    for (size_t i = 0; findings && i < count; i++) {
        struct scope *function = scope_outermost(findings[i].scope);
        if (!function)
            continue;
        if (function != indexed) {
            call_sites_deinit(&sites);
            call_sites_init(&sites, function->entry);
            indexed = function;
        }
        const struct call_site *call = call_sites_find(&sites, survey->addresses->at[i] + 1);
        if (call)
            survey->calls[i] = *call;
    }
}

void call_survey_name_targets(struct call_survey *survey)
{
    for (size_t i = 0; i < survey->addresses->count; i++) {
        if (survey->calls[i].address)
            survey->facts[i].target =
                target_of(survey, &survey->calls[i], survey->findings[i].unit->tree.base_address);
    }
}

static uint64_t hash_of(const char *name)
{
    uint64_t hash = 0;
    for (; *name && *name != '@' && *name != '.'; name++)
        hash = hash * 31 + (uint8_t)*name;
    return hash;
}

/* A guess is enough: the parent asks for any node that it turns out to lack. */
static void want_those_without_frames(struct call_survey *survey)
{
    const struct site_facts *facts = survey->facts;
    size_t count = survey->addresses->count;
    CLEANUP(address_table_deinit) struct address_table present = {0};
    for (size_t i = 0; i < count; i++) {
        address_table_put(&present, facts[i].start, survey);
        for (size_t j = 0; j < facts[i].symbols.count; j++)
            address_table_put(&present, hash_of(facts[i].symbols.names[j]), survey);
    }
    for (size_t i = 0; i < count; i++) {
        const struct call_target *target = &facts[i].target;
        if (!(target->name && address_table_get(&present, hash_of(target->name))) &&
            !(target->address && address_table_get(&present, target->address)))
            want(survey, target);
    }
}

static void send_facts(struct call_survey *survey)
{
    const struct address_list *addresses = survey->addresses;
    AUTO_FREE struct function_symbols *symbols = alloc_zeroed(addresses->count, sizeof *symbols);
    function_symbols_find(&survey->table, addresses, survey->matches, symbols, &survey->arena);
    for (size_t i = 0; i < addresses->count; i++) {
        struct site_facts *facts = &survey->facts[i];
        facts->symbols = symbols[i].all;
        facts->start = facts->symbols.count ? survey->matches[i].start : 0;
        struct folded_code folded = {survey,
                                     addresses->at[i],
                                     &symbols[i],
                                     survey->findings ? &survey->findings[i] : NULL,
                                     survey->matches[i].name,
                                     facts->start};
        folded_code_describe(&folded, facts);
        if (is_sound(survey) && (facts->symbols.count || call_target_is_known(&facts->target)))
            results_add_facts(survey->results, i, facts);
    }
    results_flush(survey->results);
}

void call_survey_finish(struct call_survey *survey, const struct call_node *asked)
{
    if (survey->addresses->count) {
        send_facts(survey);
        want_those_without_frames(survey);
    }
    for (; asked; asked = asked->next) {
        if (asked->is_wanted)
            want(survey, &asked->target);
    }
    while (is_sound(survey) && send_level(survey))
        continue;
}

void call_survey_deinit(struct call_survey *survey)
{
    sequence_starts_deinit(&survey->sequence_starts);
    address_table_deinit(&survey->foldings);
    arena_deinit(&survey->arena);
}
