/* inquest triage: groups the reports in files and logs into bugs, worst first. */
#include "backtracer/base/json/writer.h"
#include "backtracer/cli/display.h"
#include "backtracer/cli/flags.h"
#include "backtracer/cli/triage/table.h"

enum {
    FLAG_SINCE,
    FLAG_SERVICE,
    FLAG_RELEASE
};

static void put_labels(struct json_writer *json, const char *key, const struct label_list *list)
{
    json_open_array(json, key);
    for (size_t i = 0; i < list->count; i++)
        json_put_string(json, NULL, list->all[i].text);
    json_close_array(json);
}

static void put_culprit(struct json_writer *json, const struct ranked_bug *row)
{
    if (!row->culprit.function && !row->culprit_place)
        return;
    json_open_object(json, "culprit");
    json_put_string(json, "function", row->culprit.function);
    json_put_string(json, "place", row->culprit_place);
    json_put_string(json, "file", row->culprit.file);
    if (row->culprit.line)
        json_put_integer(json, "line", row->culprit.line);
    json_close_object(json);
}

static void print_json(const struct ranked_bug *row, const struct options *options)
{
    AUTO_BUFFER struct buffer line = {0};
    CLEANUP(json_writer_deinit) struct json_writer json;
    json_writer_init(&json, &line);
    json.sanitizes = options->sanitize;
    json_open_object(&json, NULL);
    json_put_string(&json, "fingerprint", row->bug->fingerprint);
    json_put_integer(&json, "count", (int64_t)row->count);
    if (row->first_seen != MOMENT_UNKNOWN) {
        json_put_string(&json, "first_seen", moment_timestamp(row->first_seen).text);
        json_put_string(&json, "last_seen", moment_timestamp(row->last_seen).text);
    }
    json_open_object(&json, "cause");
    json_put_string(&json, "kind", row->cause_kind);
    json_put_string(&json, "summary", row->summary);
    json_put_string(&json, "expression", row->expression);
    json_close_object(&json);
    put_culprit(&json, row);
    json_put_bool(&json, "new", row->is_new);
    put_labels(&json, "services", &row->services);
    put_labels(&json, "releases", &row->releases);
    put_labels(&json, "hosts", &row->hosts);
    json_close_object(&json);
    buffer_add(&line, "\n");
    display_write(line.bytes, line.length);
}

static struct selection selection_from(const struct flags *flags)
{
    const char *since = flags->own_values[FLAG_SINCE];
    struct selection selection = {since ? moment_parse_since(since, moment_now()) : MOMENT_UNKNOWN,
                                  flags->own_values[FLAG_SERVICE], flags->own_values[FLAG_RELEASE]};
    if (since && selection.since == MOMENT_UNKNOWN)
        flags_refuse(flags,
                     "--since takes a duration such as 90m, 12h or 7d, or a date such as "
                     "2026-03-01 or 2026-03-01T14:00+01:00, not '%s'",
                     since);
    return selection;
}

static int triage(char **arguments)
{
    CLEANUP(flags_deinit) struct flags flags;
    flags_init(&flags, &triage_command);
    char **files = flags_take_all(&flags, arguments);
    const struct options *options = &flags.options;
    struct selection selection = selection_from(&flags);
    if (options->format != FORMAT_TEXT && options->format != FORMAT_JSON)
        flags_refuse(&flags, "--format is text or json here; 'inquest show' has the others");
    if (!*files && isatty(STDIN_FILENO))
        flags_refuse(&flags, "no file to read, and standard input is a terminal");
    flags_add_default_debug_dir(&flags);

    CLEANUP(stored_reports_deinit) struct stored_reports stored;
    stored_reports_init(&stored, options);
    CLEANUP(census_deinit) struct census census;
    census_init(&census, &stored);
    census.selection = selection;
    census_read(&census, files);

    CLEANUP(ranking_deinit) struct ranking ranking;
    ranking_init(&ranking, &census);
    for (size_t i = 0; options->format == FORMAT_JSON && i < ranking.row_count; i++) {
        ranking_describe(&ranking, &ranking.rows[i]);
        print_json(&ranking.rows[i], options);
    }
    if (options->format == FORMAT_TEXT && (census.sighting_count || census.dumps))
        table_print(&ranking, options);
    return census.has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

const struct command triage_command = {
    .name = "triage",
    .arguments = "[--since=WHEN] [--service=NAME] [--release=NAME] [--KEY=VALUE]... [FILE|DIR]...",
    .summary = "group the reports in files and logs into bugs, worst first",
    .description =
        "Reads each FILE and DIR, or standard input, adds symbols to the JSON reports there, and\n"
        "prints a row for each bug. NEW marks one that only its service's latest release has.\n"
        "\n"
        "  --since=WHEN    only reports from then on: 90m, 12h, 7d, 2w, or a date in UTC\n"
        "  --service=NAME  only those of this service\n"
        "  --release=NAME  only those of this release\n",
    .options = (const char *const[]){"format", "color", "sanitize", STORED_SYMBOL_OPTIONS, NULL},
    .own_flags = {[FLAG_SINCE] = "since", [FLAG_SERVICE] = "service", [FLAG_RELEASE] = "release"},
    .run = triage,
};
