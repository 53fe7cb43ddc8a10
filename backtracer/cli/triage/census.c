#include "backtracer/cli/triage/census.h"

#include "backtracer/base/alloc.h"
#include "backtracer/base/json/writer.h"
#include "backtracer/cli/command.h"
#include "backtracer/input/path_search.h"
#include "backtracer/input/record_service.h"
#include "backtracer/input/rotation.h"
#include "backtracer/report/fingerprint.h"
#include "backtracer/report/json/report_json.h"

enum {
    SHAPES_SIZE_MAX = 8 << 20, /* past this, they are learnt anew */
    DAMAGED_TOLD_MAX = 5,
};

/* What a shape comes to once symbols are added. */
struct outcome {
    const char *fingerprint;
    bool is_by_offsets;
};

/* A report on its way in. It has its text or its tree. */
struct arrival {
    const struct report_origin *origin;
    const char *text;
    size_t length;
    struct json *tree;
    struct report_labels labels;
    const char *signal; /* tells apart those that have no fingerprint */
};

void census_init(struct census *census, struct stored_reports *stored)
{
    *census = (struct census){.selection.since = MOMENT_UNKNOWN, .stored = stored};
    progress_init(&census->progress);
}

void census_deinit(struct census *census)
{
    for (size_t i = 0; i < census->bug_count; i++)
        buffer_deinit(&census->bugs[i]->newest);
    free(census->bugs);
    free(census->sightings);
    byte_table_deinit(&census->by_identity);
    byte_table_deinit(&census->by_fingerprint);
    byte_table_deinit(&census->by_shape);
    byte_table_deinit(&census->strings);
    glance_deinit(&census->glance);
    buffer_deinit(&census->empty_inputs);
}

static bool is_wanted(const char *wanted, const char *label)
{
    return !wanted || (label && strcmp(wanted, label) == 0);
}

/* As with systemctl, a unit's ".service" may be left out. */
static bool is_wanted_service(const char *wanted, const char *service)
{
    if (!wanted || !service)
        return !wanted;
    size_t stem = record_service_stem(wanted);
    return stem == record_service_stem(service) && strncmp(wanted, service, stem) == 0;
}

bool census_selects(const struct census *census, const struct sighting *sighting)
{
    const struct selection *selection = &census->selection;
    const char *start = selection->fingerprint;
    return sighting->moment >= selection->since &&
           is_wanted_service(selection->service, sighting->service) &&
           is_wanted(selection->release, sighting->release) &&
           (!start || strncasecmp(sighting->bug->fingerprint, start, strlen(start)) == 0);
}

static const char *intern(struct census *census, const char *text)
{
    return text && *text ? byte_table_intern(&census->strings, text) : NULL;
}

static struct bug *bug_of(struct census *census, const struct arrival *arrival)
{
    const char *key[3] = {intern(census, arrival->labels.fingerprint)};
    if (!key[0]) {
        key[1] = intern(census, arrival->labels.process_name);
        key[2] = intern(census, arrival->signal);
    }
    struct bug *bug = byte_table_get(&census->by_fingerprint, key, sizeof key);
    if (bug)
        return bug;
    bug = byte_table_put(&census->by_fingerprint, key, sizeof key, sizeof *bug);
    *bug = (struct bug){key[0] ? key[0] : NO_FINGERPRINT, census->bug_count};
    census->bugs = alloc_grow(census->bugs, &census->bug_capacity, census->bug_count + 1,
                              sizeof *census->bugs);
    return census->bugs[census->bug_count++] = bug;
}

static struct sighting *sighting_of(struct census *census, const struct report_labels *labels)
{
    const struct report_identity *key = &labels->identity;
    size_t length = sizeof key->text - 1;
    struct sighting *sighting = byte_table_get(&census->by_identity, key->text, length);
    if (sighting) {
        census->copies++;
        return sighting;
    }
    sighting = byte_table_put(&census->by_identity, key->text, length, sizeof *sighting);
    sighting->moment = moment_parse(labels->timestamp);
    sighting->host = intern(census, labels->hostname);
    sighting->release = intern(census, labels->release);
    census->sightings = alloc_grow(census->sightings, &census->sighting_capacity,
                                   census->sighting_count + 1, sizeof *census->sightings);
    return census->sightings[census->sighting_count++] = sighting;
}

static void keep_text(struct census *census, const struct sighting *sighting,
                      const struct arrival *arrival)
{
    struct bug *bug = sighting->bug;
    bool is_newest = !bug->seen || sighting->moment >= bug->seen->moment;
    if (!is_newest && !census->take)
        return;
    AUTO_BUFFER struct buffer written = {0};
    if (!arrival->text) {
        CLEANUP(json_writer_deinit) struct json_writer json;
        json_writer_init(&json, &written);
        json_put_tree(&json, NULL, arrival->tree);
    }
    const char *text = arrival->text ? arrival->text : buffer_text(&written);
    size_t length = arrival->text ? arrival->length : written.length;
    if (is_newest) {
        bug->seen = sighting;
        buffer_truncate(&bug->newest, 0);
        buffer_append(&bug->newest, text, length);
    }
    if (census->take)
        census->take(census->owner, sighting, text, length);
}

/* Of two copies, whichever comes first, the one with names and the better service counts. */
static void count(struct census *census, const struct arrival *arrival)
{
    const struct report_labels *labels = &arrival->labels;
    struct sighting *sighting = sighting_of(census, labels);
    const struct bug *selected_as =
        sighting->bug && census_selects(census, sighting) ? sighting->bug : NULL;
    if (!sighting->bug || (sighting->is_by_offsets && !labels->is_by_offsets)) {
        sighting->bug = bug_of(census, arrival);
        sighting->is_by_offsets = labels->is_by_offsets;
    }
    /* systemd names a unit's output after its command, which may be `inquest run`. */
    const char *tag = arrival->origin->tag;
    tag = tag && strcmp(tag, "inquest") != 0 ? tag : NULL;
    const char *services[] = {NULL, labels->process_name, tag, arrival->origin->service,
                              labels->service};
    for (enum service_source from = SERVICE_OF_REPORT; from > sighting->service_source; from--) {
        if (services[from] && *services[from]) {
            sighting->service = intern(census, services[from]);
            sighting->service_source = from;
        }
    }
    if (sighting->bug != selected_as && census_selects(census, sighting))
        keep_text(census, sighting, arrival);
}

static void show_progress(struct census *census)
{
    progress_show(&census->progress, census->bytes_done, census->bytes_total,
                  census->sighting_count);
}

/* Returns NULL, or report_read()'s problem. */
static const char *count_tree(struct census *census, struct arrival *arrival,
                              struct outcome *outcome)
{
    CLEANUP(pipeline_deinit) struct pipeline pipeline;
    pipeline_init(&pipeline, NULL);
    struct report *report = &pipeline.report;
    const char *problem = report_read(report, arrival->tree);
    if (problem)
        return problem;
    if (report->kind == REPORT_DUMP && !report->fingerprint) {
        census->dumps++;
        return NULL;
    }
    if (fingerprint_is_by_offsets(report)) {
        report->cause.question = NULL; /* the expression has no part in a fingerprint */
        stored_reports_add_symbols(census->stored, &pipeline);
        show_progress(census);
    }
    arrival->labels = glance_labels_of(report);
    arrival->signal = report->signal.name;
    *outcome = (struct outcome){intern(census, report->fingerprint), arrival->labels.is_by_offsets};
    count(census, arrival);
    return NULL;
}

static void on_damaged(void *argument, const struct report_origin *origin, const char *problem)
{
    struct census *census = argument;
    if (census->damaged++ >= DAMAGED_TOLD_MAX)
        return;
    progress_clear(&census->progress);
    complain("%s: the report at line %zu %s", origin->file, origin->line, problem);
}

static void on_found(void *argument, const struct report_origin *origin, struct json *tree)
{
    const char *problem =
        count_tree(argument, &(struct arrival){origin, .tree = tree}, &(struct outcome){0});
    if (problem)
        on_damaged(argument, origin, problem);
}

/* False if the parser does not agree that it is a report. */
static bool learn_shape(struct census *census, struct arrival *arrival)
{
    AUTO_FREE char *text = alloc_check(strndup(arrival->text, arrival->length));
    AUTO_JSON struct json *tree = arrival->tree = json_tree_parse(text);
    struct outcome outcome = {0};
    if (!tree || count_tree(census, arrival, &outcome))
        return false;
    if (census->by_shape.size > SHAPES_SIZE_MAX)
        byte_table_deinit(&census->by_shape);
    const struct buffer *shape = &census->glance.shape;
    memcpy(byte_table_put(&census->by_shape, shape->bytes, shape->length, sizeof outcome), &outcome,
           sizeof outcome);
    return true;
}

static size_t on_offered(void *argument, const struct report_origin *origin, const char *text,
                         size_t length)
{
    struct census *census = argument;
    struct glance *glance = &census->glance;
    if (!glance_take(glance, text, length))
        return 0;
    struct arrival arrival = {origin, text, glance->length, .labels = glance->labels};
    if (arrival.labels.is_by_offsets) {
        const struct outcome *outcome =
            byte_table_get(&census->by_shape, glance->shape.bytes, glance->shape.length);
        if (!outcome)
            return learn_shape(census, &arrival) ? glance->length : 0;
        arrival.labels.fingerprint = outcome->fingerprint;
        arrival.labels.is_by_offsets = outcome->is_by_offsets;
    }
    count(census, &arrival);
    return glance->length;
}

/* Most of a fleet's logs have no crash in them, so that is worth saying only if none has. */
static void on_searched(void *argument, const struct search_outcome *outcome)
{
    struct census *census = argument;
    if (outcome->is_unreadable) {
        progress_clear(&census->progress);
        complain("%s", outcome->problem);
        census->has_failed = true;
    } else if (outcome->problem) {
        buffer_append(&census->empty_inputs, outcome->problem, strlen(outcome->problem) + 1);
    }
}

static void on_progressed(void *argument, uint64_t done, uint64_t total)
{
    struct census *census = argument;
    census->bytes_done = done;
    census->bytes_total = total;
    show_progress(census);
}

void census_read(struct census *census, char **paths)
{
    rotation_sort(paths);
    path_search(paths, &(struct report_listener){on_found, on_damaged, .offered = on_offered,
                                                 .searched = on_searched,
                                                 .progressed = on_progressed, .argument = census});
    progress_clear(&census->progress);
    if (census->damaged > DAMAGED_TOLD_MAX)
        complain("%zu reports are damaged in all", census->damaged);
    if (census->sighting_count || census->dumps)
        return;
    census->has_failed = true;
    const struct buffer *messages = &census->empty_inputs;
    for (size_t at = 0; at < messages->length; at += strlen(messages->bytes + at) + 1)
        complain("%s", messages->bytes + at);
}
