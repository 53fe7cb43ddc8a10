#include "backtracer/symbols/calls/folded_code.h"

#include <dwarf.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/dwarf/call_site.h"
#include "backtracer/symbols/dwarf/source_naming.h"
#include "backtracer/symbols/elf/symbol_name.h"

enum {
    TWINS_MAX = 64,
    /* Nothing says in which unit a twin is defined, and each that is opened stays in memory. */
    SEARCH_SIZE_MAX = 32 << 20,
    SEARCH_UNITS_MAX = 512
};

enum definition {
    DEFINED_NOWHERE,
    DEFINED_WITHOUT_CODE,
    DEFINED_DROPPED,
    DEFINED_HERE,
};

struct twin {
    const char *symbol;
    enum definition definition;
    struct dwarf_entry entry;
    struct source_unit *unit;
    bool is_usual;
    bool is_hidden; /* it has no symbol, and goes by its name in the DWARF */
};

struct twins {
    const struct folded_code *code;
    struct twin all[TWINS_MAX];
    size_t count;
    size_t sought_count; /* the first so many are worth a search of other units */
};

static bool has_comment(const struct elf_file *file, const char *text)
{
    if (!file->elf)
        return false;
    struct reader comment = elf_file_contents(file, elf_file_section(file, ".comment"));
    return comment.left && memmem(comment.at, comment.left, text, strlen(text));
}

bool folded_code_may_linker_hide(const struct elf_file *file)
{
    return has_comment(file, "mold ");
}

bool folded_code_is_linker_able(const struct elf_file *file)
{
    return (file->elf && elf_file_section(file, ".note.gnu.gold-version")) ||
           has_comment(file, "LLD ") || folded_code_may_linker_hide(file);
}

static enum definition definition_of(const struct folded_code *code, struct source_unit *unit,
                                     Dwarf_Die *die)
{
    if (dwarf_hasattr(die, DW_AT_declaration))
        return DEFINED_NOWHERE;
    if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges))
        return dwarf_hasattr(die, DW_AT_inline) && unit != code->finding->unit
                   ? DEFINED_NOWHERE
                   : DEFINED_WITHOUT_CODE;
    struct scope_ranges ranges = {die, unit->tree.base_address};
    struct address_list address = {&code->address, 1};
    for (struct address_span held; scope_ranges_next(&ranges, &address, &held);) {
        if (held.first != held.end)
            return DEFINED_HERE;
    }
    return call_site_function_entry(die, unit->tree.base_address) ? DEFINED_NOWHERE
                                                                  : DEFINED_DROPPED;
}

static void consider(struct twins *twins, struct source_unit *unit, struct dwarf_entry *function)
{
    enum definition definition = definition_of(twins->code, unit, &function->die);
    const char *name = definition ? call_site_function_name(*function) : NULL;
    struct twin *meant = NULL;
    for (struct twin *twin = twins->all; name && twin < twins->all + twins->count; twin++) {
        if (!function_symbols_may_mean(twin->symbol, name))
            continue;
        if (meant)
            return;
        meant = twin;
    }
    if (meant && definition > meant->definition)
        *meant = (struct twin){meant->symbol, definition, *function, unit};
}

static void search_children(struct twins *twins, struct source_unit *unit,
                            struct dwarf_entry *parent, int depth)
{
    struct dwarf_entry child = {parent->file};
    int status = depth > SCOPE_DEPTH_MAX ? -1 : dwarf_child(&parent->die, &child.die);
    for (; status == 0; status = dwarf_siblingof(&child.die, &child.die)) {
        int tag = dwarf_tag(&child.die);
        if (tag == DW_TAG_subprogram)
            consider(twins, unit, &child);
        else if (tag == DW_TAG_namespace || tag == DW_TAG_module)
            search_children(twins, unit, &child, depth + 1);
    }
}

/* True once there is no more to look for. */
static bool search_unit(struct twins *twins, struct source_unit *unit)
{
    struct source_round round = {0};
    while (source_lookup_round(twins->code->survey->source, &round))
        search_children(twins, unit, &unit->tree.root, 0);
    for (size_t i = 0; i < twins->sought_count; i++) {
        const struct twin *twin = &twins->all[i];
        /* Under LTO, every function has such an entry in one unit, and its code in another. */
        if (twin->definition == DEFINED_NOWHERE ||
            (twin->definition == DEFINED_WITHOUT_CODE && twin->unit != twins->code->finding->unit))
            return false;
    }
    return true;
}

/* False if it was cut short, so that a name with no definition may yet have one. */
static bool search_units(struct twins *twins)
{
    struct source_lookup *source = twins->code->survey->source;
    struct source_unit *own = twins->code->finding->unit;
    /* An assembler describes each of a function's names. Rust drops all but one that it merges. */
    uint64_t language = dwarf_entry_number(&own->tree.root, DW_AT_language, 0);
    if (language == DW_LANG_Mips_Assembler)
        return true;
    /* It may lie in a type or in another function, where the search does not look. */
    struct scope *found = scope_outermost(twins->code->finding->scope);
    const char *unit_name = NULL;
    for (struct source_round round = {0}; source_lookup_round(source, &round);) {
        unit_name = dwarf_entry_string(&own->tree.root, DW_AT_name);
        if (found)
            consider(twins, own, &found->entry);
    }
    bool is_gcc_lto = unit_name && strcmp(unit_name, "<artificial>") == 0;
    if (search_unit(twins, own) || language == DW_LANG_Rust ||
        !(is_gcc_lto || twins->code->survey->may_linker_fold))
        return true;
    size_t cursor = 0;
    for (struct source_unit *unit; (unit = source_lookup_next_unit(source, &cursor));) {
        if (unit->offset > SEARCH_SIZE_MAX || cursor > SEARCH_UNITS_MAX)
            return false;
        if (unit->offset != own->offset && search_unit(twins, unit))
            break;
    }
    return true;
}

static int compare_twins(const void *a, const void *b)
{
    const struct twin *first = a, *second = b;
    int order = COMPARE(second->definition, first->definition);
    order = order ? order : COMPARE(second->is_usual, first->is_usual);
    return order ? order : strcmp(first->symbol, second->symbol);
}

static void add_twins(struct twins *twins, const struct name_list *symbols)
{
    for (size_t i = 0; i < symbols->count && twins->count < TWINS_MAX; i++)
        twins->all[twins->count++] = (struct twin){symbols->names[i]};
}

static enum definition definition_of_hidden(const struct hidden_twin *hidden)
{
    return hidden->is_dropped ? DEFINED_DROPPED : DEFINED_HERE;
}

/* Whether a twin stands for it already. One that lacks its definition is given this. */
static bool merge_hidden(struct twins *twins, const struct hidden_twin *hidden)
{
    bool is_mangled = symbol_name_is_mangled(hidden->name);
    struct twin *meant = NULL;
    size_t meant_count = 0, undefined_count = 0;
    for (struct twin *twin = twins->all; twin < twins->all + twins->count; twin++) {
        bool is_defined = twin->definition >= DEFINED_DROPPED;
        if (is_defined && twin->entry.die.addr == hidden->entry.die.addr)
            return true;
        undefined_count += !is_defined && symbol_name_is_mangled(twin->symbol);
        if (!function_symbols_may_mean(twin->symbol, hidden->name) &&
            (hidden->is_dropped || twins->sought_count != 1 || twin != twins->all))
            continue;
        /* A header's function is defined by many units. Local ones may share only a name. */
        if (is_defined && (is_mangled || (twin->unit != hidden->unit &&
                                          source_naming_declared_line(twin->entry) ==
                                              source_naming_declared_line(hidden->entry))))
            return true;
        meant_count += !is_defined;
        meant = is_defined ? meant : twin;
    }
    if (meant_count == 1)
        *meant =
            (struct twin){meant->symbol, definition_of_hidden(hidden), hidden->entry, hidden->unit};
    /* A name such as `operator()` may be that of any mangled symbol. */
    return meant_count || (!is_mangled && undefined_count > 1);
}

/* The spare copies of a template's instance are dropped too, and it is not folded for that. */
static bool lives_elsewhere(const struct folded_code *code, const struct hidden_twin *hidden)
{
    if (!hidden->is_dropped || !symbol_name_is_mangled(hidden->name))
        return false;
    struct resolved_target named =
        function_symbols_resolve(&code->survey->table, &(struct call_target){hidden->name});
    return named.kind == NODE_OPAQUE && named.address != code->start;
}

static void add_hidden_twins(struct twins *twins, const struct hidden_twins *found)
{
    for (size_t i = 0; i < found->count && twins->count < TWINS_MAX; i++) {
        const struct hidden_twin *hidden = &found->all[i];
        if (!merge_hidden(twins, hidden) && !lives_elsewhere(twins->code, hidden))
            twins->all[twins->count++] =
                (struct twin){hidden->name, definition_of_hidden(hidden), hidden->entry,
                              hidden->unit, .is_hidden = true};
    }
}

static bool find_twins(struct twins *twins, const struct folded_code *code)
{
    bool has_dwarf = code->finding && code->finding->unit;
    *twins = (struct twins){code};
    add_twins(twins, &code->symbols->distinct);
    twins->sought_count = twins->count;
    if (has_dwarf && code->survey->may_linker_fold)
        add_twins(twins, &code->symbols->doubtful);
    struct hidden_twins hidden;
    hidden.count = 0;
    if (has_dwarf && twins->count && code->survey->may_linker_hide)
        hidden_twins_find(&hidden, code->survey->source, &code->survey->sequence_starts,
                          code->start);
    if (twins->count < 2 && !hidden.count)
        return false;
    /* Where the DWARF cannot tell, plain names count. gcc folds only local ones to one address. */
    bool counts_plain = has_dwarf ? !search_units(twins)
                                  : code->survey->may_linker_fold || !code->symbols->has_global;
    add_hidden_twins(twins, &hidden);
    size_t kept = 0;
    for (size_t i = 0; i < twins->count; i++) {
        const char *symbol = twins->all[i].symbol;
        twins->all[i].is_usual = code->usual_symbol && strcmp(symbol, code->usual_symbol) == 0;
        if (twins->all[i].definition || symbol_name_is_mangled(symbol) ||
            (counts_plain && i < twins->sought_count && !symbol_name_obscurity(symbol)))
            twins->all[kept++] = twins->all[i];
    }
    twins->count = kept;
    qsort(twins->all, kept, sizeof *twins->all, compare_twins);
    return kept > 1;
}

/* Each twin has a sequence of lines for the address. Its own starts soonest after it does. */
static struct line_position own_position(const struct twins *twins, const struct twin *twin,
                                         const char *file, struct line_position *first)
{
    struct address_list address = {&twins->code->address, 1};
    struct line_position best = {0}, any = {0};
    uint64_t declared = source_naming_declared_line(twin->entry);
    const char *directory = dwarf_entry_string(&twin->unit->root, DW_AT_comp_dir);
    size_t count = 0;
    for (struct line_table rest = *source_unit_lines(twin->unit); rest.program.left;) {
        struct line_table sequence = rest;
        uint64_t start, end;
        line_table_skip_sequence(&rest, &start, &end);
        sequence.program.left -= rest.program.left;
        struct line_position here = {0}, opening = line_table_first_position(&sequence);
        if (*address.at < start || *address.at >= end ||
            !line_table_locate(&sequence, &address, &here) || !here.is_known)
            continue;
        any = here;
        count++;
        const char *path =
            line_table_path(&sequence, opening.file, directory, &twins->code->survey->arena);
        if (file && path && strcmp(file, path) == 0 && opening.line >= declared &&
            (!best.is_known || opening.line < first->line)) {
            best = here;
            *first = opening;
        }
    }
    return count == 1 && twin->definition == DEFINED_HERE ? any : best;
}

static bool has_inlined_calls(const struct folded_code *code)
{
    return code->finding->scope && code->finding->scope->caller;
}

static struct source_finding locate(const struct twins *twins, const struct twin *twin,
                                    const char *file)
{
    const struct folded_code *code = twins->code;
    struct source_finding finding = {twin->unit};
    struct line_position first = {0};
    if (twin->definition == DEFINED_HERE)
        finding = *source_lookup_within(code->survey->source, twin->unit, twin->entry,
                                        &(struct address_list){&code->address, 1});
    if (twin->definition >= DEFINED_DROPPED)
        finding.position = own_position(twins, twin, file, &first);
    if (finding.scope)
        return finding;
    /* Its inlined calls are lost, and a line of one of those is not a line of this function. */
    if (has_inlined_calls(code) || finding.position.file != first.file ||
        finding.position.line < first.line)
        finding.position = (struct line_position){0};
    finding.unit = twin->unit;
    finding.scope = arena_alloc(&code->survey->arena, sizeof *finding.scope);
    finding.scope->entry = twin->entry;
    return finding;
}

static void describe_by_symbol(struct call_survey *survey, struct call_twin *described)
{
    AUTO_BUFFER struct buffer name = {0};
    symbol_name_format(&name, described->symbol, survey->demangle);
    struct source_call *call = arena_alloc(&survey->arena, sizeof *call);
    call->function = arena_string(&survey->arena, buffer_text(&name));
    call->language = symbol_name_is_rust(described->symbol) ? LANGUAGE_RUST : LANGUAGE_OTHER;
    described->site = (struct site){.calls = call, .call_count = 1};
}

static void describe_by_dwarf(const struct twins *twins, const struct twin *twin,
                              struct call_twin *described)
{
    struct call_survey *survey = twins->code->survey;
    CLEANUP(call_sites_deinit) struct call_sites sites = {0};
    if (twin->definition == DEFINED_HERE)
        call_sites_init(&sites, twin->entry);
    const struct call_site *call = call_sites_find(&sites, twins->code->address + 1);
    struct source_finding *finding = arena_alloc(&survey->arena, sizeof *finding);
    struct source_round round = {0};
    while (source_lookup_round(survey->source, &round)) {
        const char *file = source_naming_declared_file(twin->unit, twin->entry, &survey->arena);
        *finding = locate(twins, twin, file);
        struct source_call *calls =
            source_naming_describe(survey->source, finding, twin->is_hidden ? NULL : twin->symbol,
                                   &described->site, &survey->arena);
        if (described->site.call_count == 1 && !calls->file)
            calls->file = file;
        if (call)
            described->target = call_site_target(call, twin->unit->tree.base_address);
    }
    described->finding = twin->definition == DEFINED_HERE ? finding : NULL;
}

/* Whether any lookup by the address gives this one. Where several describe it, any may win. */
static bool is_found_by_address(const struct twins *twins, const struct twin *twin)
{
    if (twin->definition != DEFINED_HERE || twins->all[1].definition == DEFINED_HERE)
        return false;
    const struct scope *found = scope_outermost(twins->code->finding->scope);
    return found && found->entry.die.addr == twin->entry.die.addr;
}

void folded_code_describe(const struct folded_code *code, struct site_facts *facts)
{
    struct twins twins;
    if (!find_twins(&twins, code))
        return;
    facts->target = (struct call_target){0};
    facts->twin_count = twins.count;
    facts->twins = arena_alloc(&code->survey->arena, twins.count * sizeof *facts->twins);
    for (size_t i = 0; i < twins.count; i++) {
        struct call_twin *described = &facts->twins[i];
        described->symbol = twins.all[i].symbol;
        if (twins.all[i].definition)
            describe_by_dwarf(&twins, &twins.all[i], described);
        else
            describe_by_symbol(code->survey, described);
        described->site.lacks_own_dwarf = !is_found_by_address(&twins, &twins.all[i]);
    }
}

bool folded_code_is_at(struct call_survey *survey, uint64_t address,
                       const struct source_finding *finding)
{
    bool *is_folded = address_table_get(&survey->foldings, address);
    if (is_folded)
        return *is_folded;
    struct address_list addresses = {&address, 1};
    struct symbol_match match = {0};
    struct function_symbols symbols = {0};
    symbol_table_match(&survey->table, &addresses, &match);
    function_symbols_find(&survey->table, &addresses, &match, &symbols, &survey->arena);
    struct folded_code code = {survey, address, &symbols, finding, match.name, match.start};
    struct twins twins;
    is_folded = arena_alloc(&survey->arena, sizeof *is_folded);
    *is_folded = find_twins(&twins, &code);
    address_table_put(&survey->foldings, address, is_folded);
    return *is_folded;
}

bool folded_code_choose(const struct folded_code *code, const char *name,
                        struct source_finding *finding, const char **symbol)
{
    struct twins twins;
    if (!find_twins(&twins, code))
        return true;
    /* Where several describe the code, the lines of its jumps could be any one's. */
    const struct twin *kept = &twins.all[0];
    if (!name || kept->definition != DEFINED_HERE ||
        !function_symbols_may_mean(kept->symbol, name) ||
        twins.all[1].definition >= DEFINED_DROPPED)
        return false;
    *finding = locate(&twins, kept, NULL);
    *symbol = kept->symbol;
    return true;
}
