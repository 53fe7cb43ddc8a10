#include "backtracer/cli/show/one_bug.h"

#include <errno.h>
#include <stdio.h>

#include "backtracer/cli/command.h"
#include "backtracer/cli/display.h"
#include "backtracer/cli/triage/table.h"

enum {
    CANDIDATES_TOLD_MAX = 10
};

/* Before each report's text. A later copy may have moved the sighting to another bug. */
struct spooled {
    const struct sighting *sighting;
    const struct bug *bug;
};

/* Only the end of the input shows whether the prefix is ambiguous, and a pipe is read once. */
static void spool(void *file, const struct sighting *sighting, const char *text, size_t length)
{
    fwrite(&(struct spooled){sighting, sighting->bug}, sizeof(struct spooled), 1, file);
    fwrite(text, 1, length, file);
    fputc('\0', file);
}

static void show_text(struct stored_reports *stored, const struct sighting *sighting,
                      const char *text, bool follows_one)
{
    AUTO_JSON struct json *tree = json_tree_parse(text);
    CLEANUP(pipeline_deinit) struct pipeline pipeline;
    pipeline_init(&pipeline, NULL);
    const char *service = sighting->service_source == SERVICE_OF_RECORD ? sighting->service : NULL;
    if (!stored_reports_open(stored, &pipeline, tree, service))
        display_report(&pipeline.report, stored->options, follows_one);
}

static bool show_spooled(struct stored_reports *stored, FILE *file)
{
    if (ferror(file) || fseek(file, 0, SEEK_SET) != 0) {
        complain("cannot keep the reports in a temporary file: %s", strerror(errno));
        return false;
    }
    AUTO_FREE char *text = NULL;
    size_t capacity = 0, shown = 0;
    struct spooled spooled;
    while (fread(&spooled, sizeof spooled, 1, file) == 1 &&
           getdelim(&text, &capacity, '\0', file) > 0) {
        if (spooled.sighting->bug == spooled.bug)
            show_text(stored, spooled.sighting, text, shown++ > 0);
    }
    return feof(file);
}

static void show_newest(struct ranking *ranking)
{
    struct stored_reports *stored = ranking->census->stored;
    const struct bug *bug = ranking->rows->bug;
    show_text(stored, bug->seen, bug->newest.bytes, false);
    if (ranking->report_count == 1)
        return;
    printf("\nThat is the newest of %zu reports. Pipe this to a pager to see all.\n\n",
           ranking->report_count);
    table_print_rows(ranking, stored->options);
}

/* Only rows without a fingerprint can have the same one. */
static bool is_ambiguous(const struct ranking *ranking)
{
    for (size_t i = 1; i < ranking->row_count; i++) {
        if (strcmp(ranking->rows[i].bug->fingerprint, ranking->rows->bug->fingerprint) != 0)
            return true;
    }
    return false;
}

static void tell_candidates(struct ranking *ranking, const char *prefix)
{
    complain("--fingerprint=%s is ambiguous: %zu bugs start so", prefix, ranking->row_count);
    for (size_t i = 0; i < MIN(ranking->row_count, CANDIDATES_TOLD_MAX); i++) {
        struct ranked_bug *row = &ranking->rows[i];
        ranking_describe(ranking, row);
        complain("  %s  %zu  %.80s", row->bug->fingerprint, row->count, row->summary);
    }
}

static void close_file_at(FILE **file)
{
    if (*file)
        fclose(*file);
}

int one_bug_show(struct stored_reports *stored, const char *prefix, char **paths)
{
    bool shows_all = stored->options->format != FORMAT_TEXT || !isatty(STDOUT_FILENO);
    CLEANUP(close_file_at) FILE *file = shows_all ? tmpfile() : NULL;
    if (shows_all && !file) {
        complain("cannot make a temporary file in %s: %s", P_tmpdir, strerror(errno));
        return EXIT_FAILURE;
    }
    CLEANUP(census_deinit) struct census census;
    census_init(&census, stored);
    census.selection.fingerprint = prefix;
    census.take = file ? spool : NULL;
    census.owner = file;
    census_read(&census, paths);

    CLEANUP(ranking_deinit) struct ranking ranking;
    ranking_init(&ranking, &census);
    if (!ranking.row_count) {
        complain("no report has a fingerprint that starts with '%s' once symbols are added; "
                 "'inquest triage' with the same files and flags lists them",
                 prefix);
        return EXIT_FAILURE;
    }
    if (is_ambiguous(&ranking)) {
        tell_candidates(&ranking, prefix);
        return EXIT_FAILURE;
    }
    if (!file)
        show_newest(&ranking);
    else if (!show_spooled(stored, file))
        return EXIT_FAILURE;
    return census.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
