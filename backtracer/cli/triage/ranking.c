#include "backtracer/cli/triage/ranking.h"

#include <inttypes.h>

#include "backtracer/base/alloc.h"
#include "backtracer/cli/triage/releases.h"
#include "backtracer/report/identity/culprit.h"

/* True the first time that it is given the pair. */
static bool add_pair(struct byte_table *pairs, const void *one, const void *other)
{
    const void *key[] = {one, other};
    return !byte_table_get(pairs, key, sizeof key) && byte_table_put(pairs, key, sizeof key, 0);
}

static void add_label(struct byte_table *listed, struct label_list *list, struct label label)
{
    if (!label.text || !add_pair(listed, list, label.text))
        return;
    list->all = alloc_grow(list->all, &list->capacity, list->count + 1, sizeof *list->all);
    list->all[list->count++] = label;
}

static int compare_labels(const void *a, const void *b)
{
    const struct label *one = a, *other = b;
    int order = COMPARE(one->rank, other->rank);
    return order ? order : strverscmp(one->text, other->text);
}

static void sort_labels(struct label_list *list)
{
    if (list->count)
        qsort(list->all, list->count, sizeof *list->all, compare_labels);
}

static int compare_rows(const void *a, const void *b)
{
    const struct ranked_bug *one = a, *other = b;
    int order = COMPARE(other->count, one->count);
    order = order ? order : COMPARE(other->hosts.count, one->hosts.count);
    order = order ? order : COMPARE(other->last_seen, one->last_seen);
    return order ? order : strcmp(one->bug->fingerprint, other->bug->fingerprint);
}

static void add_sighting(struct ranking *ranking, const struct sighting *sighting)
{
    struct ranked_bug *row = &ranking->rows[sighting->bug->index];
    row->count++;
    row->first_seen = moment_earlier(row->first_seen, sighting->moment);
    row->last_seen = MAX(row->last_seen, sighting->moment);
    if (sighting->moment != MOMENT_UNKNOWN)
        row->trend[(sighting->moment - ranking->first_seen) * TREND_STEPS /
                   (ranking->last_seen - ranking->first_seen + 1)]++;
}

static void fill_rows(struct ranking *ranking)
{
    const struct census *census = ranking->census;
    CLEANUP(releases_deinit) struct releases releases;
    releases_init(&releases, census);
    CLEANUP(byte_table_deinit) struct byte_table older = {0}, listed = {0};
    for (size_t i = 0; i < census->sighting_count; i++) {
        const struct sighting *sighting = census->sightings[i];
        if (!releases_is_in_latest(&releases, sighting))
            add_pair(&older, sighting->bug, sighting->service);
    }
    for (size_t i = 0; i < census->sighting_count; i++) {
        const struct sighting *sighting = census->sightings[i];
        if (!census_selects(census, sighting))
            continue;
        add_sighting(ranking, sighting);
        struct ranked_bug *row = &ranking->rows[sighting->bug->index];
        row->is_new |= add_pair(&older, sighting->bug, sighting->service);
        add_label(&listed, &row->services, (struct label){sighting->service});
        add_label(&listed, &row->hosts, (struct label){sighting->host});
        if (sighting->release)
            add_label(&listed, &row->releases,
                      (struct label){sighting->release, releases_age(&releases, sighting)});
    }
}

void ranking_init(struct ranking *ranking, const struct census *census)
{
    *ranking = (struct ranking){census, alloc_zeroed(census->bug_count, sizeof *ranking->rows),
                                .first_seen = MOMENT_UNKNOWN, .last_seen = MOMENT_UNKNOWN};
    for (size_t i = 0; i < census->sighting_count; i++) {
        const struct sighting *sighting = census->sightings[i];
        if (!census_selects(census, sighting))
            continue;
        ranking->report_count++;
        ranking->first_seen = moment_earlier(ranking->first_seen, sighting->moment);
        ranking->last_seen = MAX(ranking->last_seen, sighting->moment);
    }
    for (size_t i = 0; i < census->bug_count; i++)
        ranking->rows[i] = (struct ranked_bug){census->bugs[i], 0, MOMENT_UNKNOWN, MOMENT_UNKNOWN};
    fill_rows(ranking);
    for (struct ranked_bug *row = ranking->rows; row < ranking->rows + census->bug_count; row++) {
        sort_labels(&row->services);
        sort_labels(&row->hosts);
        sort_labels(&row->releases);
        ranking->row_count += row->count > 0;
    }
    qsort(ranking->rows, census->bug_count, sizeof *ranking->rows, compare_rows);
}

void ranking_deinit(struct ranking *ranking)
{
    for (size_t i = 0; i < ranking->row_count; i++) {
        free(ranking->rows[i].services.all);
        free(ranking->rows[i].hosts.all);
        free(ranking->rows[i].releases.all);
    }
    free(ranking->rows);
    arena_deinit(&ranking->arena);
}

static const char *summary_of(const struct report *report, struct arena *arena)
{
    if (report->kind == REPORT_MEMORY)
        return "memory alarm";
    if (report->cause.summary)
        return arena_string(arena, report->cause.summary);
    if (report->stall.name)
        return arena_format(arena, "stall of the watchdog \"%s\"", report->stall.name);
    return arena_string(arena, report->signal.name ? report->signal.name : "unknown");
}

void ranking_describe(struct ranking *ranking, struct ranked_bug *row)
{
    AUTO_JSON struct json *tree = json_tree_parse(buffer_text(&row->bug->newest));
    CLEANUP(pipeline_deinit) struct pipeline pipeline;
    pipeline_init(&pipeline, NULL);
    stored_reports_open(ranking->census->stored, &pipeline, tree, NULL);

    const struct report *report = &pipeline.report;
    const struct report_cause *cause = &report->cause;
    struct arena *arena = &ranking->arena;
    row->summary = summary_of(report, arena);
    row->expression = arena_string(arena, cause->expression);
    row->cause_kind =
        cause->kind ? cause_kind_names[cause->kind] : arena_string(arena, cause->other_kind);
    const struct frame *culprit = report_culprit(report);
    if (!culprit || report->kind == REPORT_MEMORY)
        return;
    const struct source_call *call = frame_call(culprit);
    row->culprit = *call;
    row->culprit.function = arena_string(arena, call->function);
    row->culprit.file = arena_string(arena, call->file);
    const struct site *site = culprit->site;
    if (!call->function && site->image)
        row->culprit_place =
            arena_format(arena, "%s+0x%" PRIx64, basename(site->image->path), site->offset);
}
