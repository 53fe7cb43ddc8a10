#include "backtracer/symbols/expression/expression_lookup.h"

#include <dwarf.h>

#include "backtracer/arch/arch.h"
#include "backtracer/symbols/calls/folded_code.h"
#include "backtracer/symbols/dataflow/switches.h"
#include "backtracer/symbols/dwarf/call_site.h"
#include "backtracer/symbols/dwarf/source_naming.h"
#include "backtracer/symbols/elf/plt_names.h"
#include "backtracer/symbols/expression/lead_up.h"
#include "backtracer/symbols/expression/operand.h"

enum {
    RANGES_MAX = 16,
    SCOPES_MAX = 8, /* that are tried */
    TEXT_MAX = 200,
};

static const char *find_callee(const struct expression_lookup *lookup, uint64_t callee,
                               struct arena *arena)
{
    struct address_list address = {&callee, 1};
    struct symbol_match match = {globals_import_at(lookup->image_file, callee), callee};
    if (!match.name)
        plt_names_match(lookup->image_file, lookup->debug_file, &address, &match, arena);
    if (!match.name)
        symbol_table_match(&lookup->symbols, &address, &match);
    return match.name && match.start == callee
               ? arena_substring(arena, match.name, strcspn(match.name, "@"))
               : NULL;
}

static struct reader bytes_between(const struct elf_file *file, uint64_t start, uint64_t end)
{
    for (Elf_Scn *each = NULL; file->elf && (each = elf_nextscn(file->elf, each));) {
        const Elf64_Shdr *section = elf64_getshdr(each);
        struct reader bytes = elf_file_contents(file, section);
        if (section->sh_flags & SHF_ALLOC && start - section->sh_addr < bytes.left) {
            reader_take(&bytes, start - section->sh_addr);
            return reader_take(&bytes, end - start);
        }
    }
    return (struct reader){0};
}

static bool read_constant(const void *file, uint64_t address, void *into, size_t size)
{
    struct reader bytes = bytes_between(file, address, address + size);
    return bytes.left && memcpy(into, bytes.at, size);
}

static bool decode_function(const struct elf_file *file, const struct source_finding *finding,
                            struct code *code, struct arena *arena)
{
    struct code_range ranges[RANGES_MAX];
    size_t count = 0;
    struct scope_ranges each = {&scope_outermost(finding->scope)->entry.die,
                                finding->unit->tree.base_address};
    if (!file->elf || elf64_getehdr(file->elf)->e_machine != arch.elf_machine)
        return false;
    for (struct address_span held; scope_ranges_next(&each, &(struct address_list){0}, &held);) {
        if (count == RANGES_MAX)
            return false;
        ranges[count] = (struct code_range){each.start, bytes_between(file, each.start, each.end)};
        if (!ranges[count++].bytes.left)
            return false;
    }
    if (!count || !code_decode(code, ranges, count, arena))
        return false;
    switches_link(code, read_constant, file, arena);
    return true;
}

static bool is_programs_own(const struct source_call *call)
{
    return code_owner_of(NULL, call->language, call->function, call->file) == OWNER_PROGRAM;
}

struct attempts {
    const struct operand_site *operand;
    struct globals globals;
    size_t count;
    struct answer best;
};

/* Returns whether no other scope is to be tried. */
static bool try_scope(struct attempts *attempts, struct scope *scope,
                      const struct source_call *call)
{
    const struct operand_site *operand = attempts->operand;
    struct naming naming;
    attempts->globals.function = scope->entry;
    naming_init(
        &naming,
        &(struct binding_site){operand->trace, attempts->globals.unit, scope, operand->step},
        &attempts->globals);
    naming.finder.speller.is_in_library = !is_programs_own(call);
    naming.allows_constants = !attempts->count++;
    struct answer answer = operand_name(operand, &naming), *best = &attempts->best;
    bool is_whole = answer.expression && !naming.finder.has_unnamed_index;
    if (is_whole || (!best->expression && (answer.expression || !best->subject)))
        *best = answer;
    return is_whole || naming.is_ambiguous || (answer.subject && !answer.expression) ||
           attempts->count == SCOPES_MAX;
}

/*
 * The innermost of the program's own scopes has the line that people will look at. If its variables
 * have no locations, those of the function that it was inlined into name the same thing. The names
 * inside a standard library are the last resort.
 */
static struct answer name_in_scopes(const struct expression_lookup *lookup,
                                    const struct operand_site *operand,
                                    const struct source_finding *finding)
{
    struct site site = {0};
    const struct source_call *calls =
        source_naming_describe(lookup->source, finding, NULL, &site, operand->trace->arena);
    struct attempts attempts = {
        operand,
        {lookup->source, lookup->image_file, lookup->symbols, finding->unit, lookup->survey}};
    for (int is_own = true; is_own >= 0 && !attempts.best.subject && !attempts.best.expression;
         is_own--) {
        const struct source_call *call = calls;
        for (struct scope *scope = finding->scope; scope; scope = scope->caller, call++) {
            if (is_programs_own(call) == is_own && try_scope(&attempts, scope, call))
                return attempts.best;
        }
    }
    return attempts.best;
}

static struct answer name_in_rounds(const struct expression_lookup *lookup,
                                    const struct operand_site *operand,
                                    const struct source_finding *finding)
{
    struct source_lookup *source = lookup->source;
    struct answer answer = {0};
    struct source_round round;
    size_t asked;
    /* To ask whether a callee is folded may load what the round lacked, and so hide that it did. */
    do {
        asked = lookup->survey->foldings.count;
        for (round = (struct source_round){0};
             !round.is_last && source_lookup_round(source, &round);)
            answer = name_in_scopes(lookup, operand, finding);
    } while (lookup->survey->foldings.count != asked);
    bool is_final = dwarf_file_pending_count(source->file) == round.pending;
    bool is_short = (!answer.expression || strlen(answer.expression) <= TEXT_MAX) &&
                    (!answer.subject || strlen(answer.subject) <= TEXT_MAX);
    return is_final && is_short && source_lookup_is_sound(source) ? answer : (struct answer){0};
}

static struct answer name(const struct expression_lookup *lookup, struct operand_site operand,
                          struct source_finding finding, const struct lead_up *stored,
                          struct arena *arena)
{
    if (!finding.scope || dwarf_entry_number(&finding.unit->root, DW_AT_language, 0) == DW_LANG_Go)
        return (struct answer){0};
    struct code code;
    CLEANUP(trace_deinit) struct trace trace = {&code, arena};
    if (!decode_function(lookup->image_file, &finding, &code, arena)) {
        /* The unwind table takes the cold part of a function for a function of its own. */
        if (!stored ||
            stored->entry != call_site_function_entry(&scope_outermost(finding.scope)->entry.die,
                                                      finding.unit->tree.base_address))
            return (struct answer){0};
        code = stored->code;
        trace.begins_midway = stored->begins_midway;
    }
    operand.trace = &trace;
    operand.step = code_step_at(&code, operand.question->offset);
    if (operand.step == NO_STEP)
        return (struct answer){0};
    return name_in_rounds(lookup, &operand, &finding);
}

/* Which of several folded functions a frame is in, only its caller tells, and so each is named. */
static struct answer name_in_functions(const struct expression_lookup *lookup,
                                       struct operand_site operand, const struct lead_up *stored,
                                       struct arena *arena)
{
    struct call_survey *survey = lookup->survey;
    uint64_t offset = operand.question->offset;
    struct address_span span = address_list_within(survey->addresses, offset, offset + 1);
    struct answer answer = {0};
    /* No frame is there: the function has left the stack by a jump. */
    if (span.first == span.end) {
        const struct source_finding *finding = source_lookup_find(
            lookup->source, &(struct address_list){&offset, 1}, &(struct symbol_match){0});
        return folded_code_is_at(survey, offset, finding)
                   ? answer
                   : name(lookup, operand, *finding, stored, arena);
    }
    const struct site_facts *facts = &survey->facts[span.first];
    if (!facts->twin_count)
        return name(lookup, operand, survey->findings[span.first], stored, arena);
    for (const struct call_twin *twin = facts->twins; twin < facts->twins + facts->twin_count;
         twin++) {
        if (!twin->finding)
            continue;
        struct answer *own = arena_alloc(arena, sizeof *own);
        *own = name(lookup, operand, *twin->finding, stored, arena);
        own->twin = twin->symbol;
        own->next = answer.next;
        answer.next = own;
    }
    return answer;
}

struct answer expression_lookup_answer(const struct expression_lookup *lookup,
                                       struct question question, struct arena *arena)
{
    struct lead_up stored;
    struct answer answer = {0};
    if (question.lead_up && !lead_up_read(&question, &stored, arena))
        return answer;
    struct operand_site operand = {&question};
    const char *callee = question.answer.callee;
    if (question.operand == FAULT_ARGUMENT) {
        callee = question.lead_up ? callee : find_callee(lookup, question.callee, arena);
        if (callee)
            operand.call = library_call_for(&question, callee, arena);
        if (!callee || operand.call.argument < 0)
            return answer;
    }
    if (lookup->source)
        answer = name_in_functions(lookup, operand, question.lead_up ? &stored : NULL, arena);
    answer.offset = question.offset;
    answer.callee = callee;
    answer.is_callee_known = operand.call.argument_count;
    return answer;
}
