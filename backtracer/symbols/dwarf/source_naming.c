#include "backtracer/symbols/dwarf/source_naming.h"

#include <dwarf.h>

#include "backtracer/symbols/dwarf/function_name.h"
#include "backtracer/symbols/elf/symbol_name.h"

static struct line_position call_position(struct dwarf_entry *call)
{
    return (struct line_position){
        .is_known = true,
        .file = dwarf_entry_number(call, DW_AT_call_file, UINT32_MAX),
        .line = dwarf_entry_number(call, DW_AT_call_line, 0),
        .column = dwarf_entry_number(call, DW_AT_call_column, 0),
    };
}

static enum source_language language_of(struct dwarf_entry *unit)
{
    uint64_t language = dwarf_entry_number(unit, DW_AT_language, 0);
    if (language == DW_LANG_Go)
        return LANGUAGE_GO;
    return language == DW_LANG_Rust ? LANGUAGE_RUST : LANGUAGE_OTHER;
}

/* Innermost first. Returns their number. */
static size_t describe(struct source_lookup *lookup, const struct source_finding *finding,
                       const struct symbol_match *match, struct source_call *calls,
                       struct arena *arena)
{
    const char *directory = dwarf_entry_string(&finding->unit->root, DW_AT_comp_dir);
    bool is_guess = match->is_guess;
    const char *symbol = is_guess && finding->scope ? NULL : match->name;
    struct line_position position = finding->position;
    AUTO_BUFFER struct buffer name = {0};
    size_t count = 0;
    for (struct scope *scope = finding->scope;; scope = scope->caller) {
        buffer_truncate(&name, 0);
        if (scope)
            lookup->has_cut_names |= !function_name_format(
                &name, &scope->entry, scope->caller ? NULL : symbol, lookup->demangle);
        else if (symbol)
            symbol_name_format(&name, symbol, lookup->demangle);

        struct source_call *call = &calls[count++];
        *call = (struct source_call){arena_string(arena, buffer_text(&name))};
        call->language = language_of(&finding->unit->root);
        call->is_name_guessed = is_guess && !scope;
        /* Line 0 marks code of no one line. Its file is only what the row before had. */
        if (position.line)
            call->file =
                line_table_path(source_unit_lines(finding->unit), position.file, directory, arena);
        if (call->file) {
            call->line = position.line;
            call->column = position.column;
        }
        if (!scope || !scope->caller)
            return count;
        position = call_position(&scope->entry);
    }
}

struct source_call *source_naming_describe(struct source_lookup *lookup,
                                           const struct source_finding *finding, const char *symbol,
                                           struct site *site, struct arena *arena)
{
    struct source_call calls[SCOPE_DEPTH_MAX + 1];
    site->call_count = describe(lookup, finding, &(struct symbol_match){symbol}, calls, arena);
    struct source_call *kept = arena_alloc(arena, site->call_count * sizeof *kept);
    site->calls = memcpy(kept, calls, site->call_count * sizeof *kept);
    return kept;
}

void source_naming_send(struct source_lookup *lookup, struct source_finding *findings,
                        const struct symbol_match *symbols, size_t count, bool is_last_round)
{
    for (size_t i = 0; i < count; i++) {
        if (!findings[i].unit || findings[i].is_sent)
            continue;
        struct source_call calls[SCOPE_DEPTH_MAX + 1];
        CLEANUP(arena_deinit) struct arena arena = {0};
        size_t pending = dwarf_file_pending_count(lookup->file);
        size_t call_count = describe(lookup, &findings[i], &symbols[i], calls, &arena);
        findings[i].is_sent = is_last_round || dwarf_file_pending_count(lookup->file) == pending;
        if (findings[i].is_sent)
            results_add_calls(lookup->search->results, i, calls, call_count);
    }
    results_flush(lookup->search->results);
}

uint64_t source_naming_declared_line(struct dwarf_entry entry)
{
    return dwarf_entry_inherit(&entry, DW_AT_decl_line)
               ? dwarf_entry_number(&entry, DW_AT_decl_line, 0)
               : 0;
}

const char *source_naming_declared_file(const struct source_unit *unit, struct dwarf_entry entry,
                                        struct arena *arena)
{
    struct dwarf_entry root = unit->root;
    if (!dwarf_entry_inherit(&entry, DW_AT_decl_file))
        return NULL;
    if (entry.die.cu != unit->tree.root.die.cu) {
        root.file = entry.file;
        if (!dwarf_diecu(&entry.die, &root.die, NULL, NULL))
            return NULL;
    }
    CLEANUP(line_table_deinit) struct line_table lines = {0};
    if (!dwarf_hasattr(&root.die, DW_AT_stmt_list) || !dwarf_entry_lines(&root, &lines))
        return NULL;
    return line_table_path(&lines, dwarf_entry_number(&entry, DW_AT_decl_file, UINT32_MAX),
                           dwarf_entry_string(&root, DW_AT_comp_dir), arena);
}
