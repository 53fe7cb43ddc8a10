#include "backtracer/symbols/pool/image_lookup.h"

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"
#include "backtracer/symbols/calls/folded_code.h"
#include "backtracer/symbols/dwarf/source_naming.h"
#include "backtracer/symbols/elf/nearest_symbol.h"
#include "backtracer/symbols/elf/plt_names.h"
#include "backtracer/symbols/elf/symbol_name.h"
#include "backtracer/symbols/elf/symbol_table.h"
#include "backtracer/symbols/expression/expression_lookup.h"
#include "backtracer/symbols/find/image_files.h"
#include "backtracer/symbols/go/go_lookup.h"

static void match_table(struct image_lookup *lookup, struct loaded_symbols table,
                        struct symbol_match *matches)
{
    if (table.count == 0 || lookup->addresses.count == 0)
        return;
    if (!symbol_table_match(&table, &lookup->addresses, matches))
        results_note(
            &lookup->results, NOTE_DEBUG_INFO_LIMIT,
            "some functions of %s go by their internal names: too many are split into pieces",
            lookup->image.path ? lookup->image.path : "an image");
}

static void send_names(struct image_lookup *lookup, const struct symbol_match *matches)
{
    AUTO_BUFFER struct buffer name = {0};
    for (size_t i = 0; i < lookup->addresses.count; i++) {
        if (!matches[i].name)
            continue;
        buffer_truncate(&name, 0);
        symbol_name_format(&name, matches[i].name, lookup->settings->demangle);
        struct source_call call = {name.bytes, .language = symbol_name_is_rust(matches[i].name)
                                                               ? LANGUAGE_RUST
                                                               : LANGUAGE_OTHER};
        call.is_name_guessed = matches[i].is_guess;
        results_add_calls(&lookup->results, i, &call, 1);
    }
    results_flush(&lookup->results);
}

static void open_embedded(struct image_lookup *lookup, const struct elf_file *image_file,
                          struct elf_file *embedded)
{
    const Elf64_Shdr *section = elf_file_section(image_file, ".gnu_debugdata");
    if (!section)
        return;
    const char *problem = elf_file_open_embedded(embedded, elf_file_contents(image_file, section));
    if (problem)
        results_note(&lookup->results, NOTE_DEBUG_INFO_CORRUPT,
                     "the MiniDebugInfo of %s was not used: %s", image_file->path, problem);
}

static void read_dwarf(struct source_lookup *source, struct call_survey *survey)
{
    size_t count = survey->addresses->count;
    source_lookup_open(source);
    survey->source = source;
    struct source_finding *findings =
        count ? source_lookup_find(source, survey->addresses, survey->matches) : NULL;
    if (!source_lookup_is_sound(source))
        return;
    call_survey_begin(survey, findings);
    for (struct source_round round = {0}; source_lookup_round(source, &round);) {
        source_naming_send(source, findings, survey->matches, count, round.is_last);
        call_survey_name_targets(survey);
    }
}

struct answering {
    struct image_lookup *lookup;
    struct expression_lookup files;
};

static void answer_question(void *argument)
{
    const struct answering *answering = argument;
    struct image_lookup *lookup = answering->lookup;
    CLEANUP(arena_deinit) struct arena arena = {0};
    results_flush(&lookup->results);
    struct answer answer = expression_lookup_answer(&answering->files, *lookup->question, &arena);
    for (const struct answer *each = &answer; each; each = each->next)
        results_add_answer(&lookup->results, each);
}

static void look_up(void *argument)
{
    struct image_lookup *lookup = argument;
    const struct symbol_settings *settings = lookup->settings;
    struct debug_search search = {
        &lookup->image,       settings->debug_directories, &lookup->results,
        settings->debuginfod, lookup->download_deadline,   &lookup->cached};
    AUTO_FREE struct symbol_match *matches = alloc_zeroed(lookup->addresses.count, sizeof *matches);
    CLEANUP(image_files_close) struct image_files files = {0};
    CLEANUP(elf_file_close) struct elf_file embedded = {0};
    CLEANUP(arena_deinit) struct arena stub_names = {0};

    debug_search_image(&search, &files.own);
    struct loaded_symbols own = symbol_table_best(&files.own);
    own = own.count ? own : lookup->image.loaded_symbols;
    match_table(lookup, own, matches);
    send_names(lookup, matches);

    if (!lookup->ignores_cache)
        cache_entry_open(&lookup->cached, settings->cache, lookup->image.build_id,
                         &lookup->results);
    image_files_find_debug(&files, &search, &lookup->cached);
    const struct elf_file *debug_file = files.debug;

    if (!debug_file->elf)
        open_embedded(lookup, &files.own, &embedded);
    const struct elf_file *symbol_file = debug_file->elf ? debug_file : &embedded;
    if (!files.has_own_dwarf)
        match_table(lookup, symbol_table_best(symbol_file), matches);
    plt_names_match(&files.own, symbol_file, &lookup->addresses, matches, &stub_names);
    nearest_symbol_match(&files.own, symbol_file, &lookup->addresses, matches);
    send_names(lookup, matches);
    const struct elf_file *go_file = files.own.elf ? &files.own : &files.separate;
    size_t go_count =
        go_lookup_run(go_file, &lookup->addresses, lookup->wants_lines, &lookup->results);
    results_progress(&lookup->results, PROGRESS_NAMED);

    if (go_count && go_count == lookup->addresses.count)
        return;

    /* MiniDebugInfo will not do: it leaves out what the image exports. */
    struct loaded_symbols full = symbol_table_of(debug_file, SHT_SYMTAB);
    CLEANUP(call_survey_deinit)
    struct call_survey survey = {full.count ? full : own, &lookup->addresses, matches,
                                 &lookup->results, settings->demangle};
    survey.image_file = &files.own;
    survey.may_linker_fold =
        folded_code_is_linker_able(&files.own) || folded_code_is_linker_able(debug_file);
    survey.may_linker_hide =
        folded_code_may_linker_hide(&files.own) || folded_code_may_linker_hide(debug_file);
    struct source_lookup source = {&search, debug_file, settings->demangle};
    if (lookup->wants_lines && elf_file_has_dwarf(debug_file))
        read_dwarf(&source, &survey);
    else
        call_survey_begin(&survey, NULL);
    if (survey.facts)
        call_survey_finish(&survey, lookup->asked);
    struct answering answering = {
        lookup,
        {&files.own, debug_file, survey.table, survey.findings ? survey.source : NULL, &survey}};
    /* A failure here costs only the expression. */
    if (lookup->question)
        guard_run(answer_question, &answering);
    if (survey.source)
        source_lookup_close(&source);
    /* Go's table has the last word, so that a stripped build has the same names. */
    if (go_count)
        go_lookup_run(go_file, &lookup->addresses, lookup->wants_lines, &lookup->results);
    /* Unmapping them takes long, and the parent is waiting for our last word. */
    if (lookup->results.fd >= 0)
        files = (struct image_files){0};
}

static void look_up_until_sound(void *argument)
{
    struct image_lookup *lookup = argument;
    enum guard_outcome outcome = guard_run(look_up, lookup);
    /* A worker leaves the entry to its exit, as it does its files. */
    bool stays_open = lookup->results.fd >= 0 && cache_entry_is_sound(&lookup->cached);
    /* What was sent before a bad block came from good ones, and stands. */
    if (!stays_open && !cache_entry_close(&lookup->cached)) {
        lookup->ignores_cache = true;
        look_up(lookup);
    } else if (outcome != GUARD_FINISHED) {
        guard_abandon(outcome);
    }
}

void image_lookup_run(struct image_lookup *lookup)
{
    static const enum results_progress progress_after[] = {
        [GUARD_FINISHED] = PROGRESS_FINISHED,
        [GUARD_OUT_OF_MEMORY] = PROGRESS_OUT_OF_MEMORY,
        [GUARD_CRASHED] = PROGRESS_CRASHED,
    };
    results_progress(&lookup->results, progress_after[guard_run(look_up_until_sound, lookup)]);
}
