#include "backtracer/cli/send/round.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/cli/command.h"
#include "backtracer/input/path_search.h"
#include "backtracer/report/json/report_json.h"

struct reading {
    struct courier *courier;
    struct spool_file *file;
    char *damage; /* a message about the first */
    char *error;  /* a message, if the file cannot be read */
};

static void on_damaged(void *argument, const struct report_origin *origin, const char *problem)
{
    struct reading *reading = argument;
    if (!reading->damage)
        reading->damage =
            alloc_format("%s: the report at line %zu %s", origin->file, origin->line, problem);
}

static void on_found(void *argument, const struct report_origin *origin, struct json *tree)
{
    struct reading *reading = argument;
    CLEANUP(pipeline_deinit) struct pipeline pipeline;
    pipeline_init(&pipeline, NULL);
    const char *problem = report_read(&pipeline.report, tree);
    if (problem) {
        on_damaged(reading, origin, problem);
        return;
    }
    struct report_identity id = report_identity(&pipeline.report);
    spool_file_add_id(reading->file, &id);
    if (!marks_are_final(&reading->courier->marks, &id) && courier_is_ready(reading->courier))
        reading->file->failures +=
            courier_send(reading->courier, &pipeline, reading->file->path) == FATE_FAILED;
}

/* A file with a report's name and nothing in it was cut. Other files are not our business. */
static void on_searched(void *argument, const struct search_outcome *outcome)
{
    struct reading *reading = argument;
    if (outcome->is_unreadable)
        reading->error = alloc_string(outcome->problem);
    else if (outcome->problem && !reading->damage &&
             fnmatch("/inquest-*", strrchr(reading->file->path, '/'), 0) == 0)
        reading->damage = alloc_string(outcome->problem);
}

static void read_file(struct courier *courier, struct spool_file *file)
{
    struct reading reading = {courier, file};
    file->id_count = 0;
    path_search((char *[]){file->path, NULL},
                &(struct report_listener){on_found, on_damaged, .searched = on_searched,
                                          .argument = &reading});
    AUTO_FREE char *damage = reading.damage;
    AUTO_FREE char *error = reading.error;
    /* `keep` may have removed it since the listing. */
    if (error && access(file->path, F_OK) != 0 && errno == ENOENT) {
        file->is_read = false;
        file->is_gone = true;
        return;
    }
    if (error && !file->is_unreadable)
        complain("%s", error);
    file->is_unreadable = error != NULL;
    file->is_read = !error && !(damage && spool_file_is_fresh(file));
    if (damage && file->is_read) {
        struct report_identity id = spool_file_identity(file);
        spool_file_add_id(file, &id);
        if (!marks_are_final(&courier->marks, &id))
            courier_set_aside(courier, &id, damage);
    }
}

static size_t count_unsent(const struct courier *courier, const struct spool_file *file)
{
    size_t count = 0;
    for (size_t i = 0; i < file->id_count; i++)
        count += !marks_are_final(&courier->marks, &file->ids[i]);
    return count;
}

/* Marks go when their reports do, so there are never more of them. */
static void sweep(const struct courier *courier, struct spool *spool)
{
    struct spool_file all = {0};
    for (size_t i = 0; i < spool->count; i++) {
        for (size_t j = 0; j < spool->files[i].id_count; j++)
            spool_file_add_id(&all, &spool->files[i].ids[j]);
    }
    marks_sweep(&courier->marks, all.ids, all.id_count);
    free(all.ids);
    spool->has_changed = false;
}

struct leftovers round_run(struct courier *courier, struct spool *spool)
{
    struct leftovers left = {0};
    stored_reports_init(&courier->symbols, courier->options);
    /* A file that is not read may hold a report that has a mark. */
    bool knows_all = true;
    for (size_t i = 0; i < spool->count; i++) {
        struct spool_file *file = &spool->files[i];
        size_t unsent = count_unsent(courier, file);
        if (file->is_read ? unsent && courier_is_ready(courier) : !stop_is_due(&courier->stop)) {
            read_file(courier, file);
            unsent = count_unsent(courier, file);
        }
        left.unsent += unsent + !(file->is_read || file->is_unreadable || file->is_gone);
        left.unreadable += file->is_unreadable;
        knows_all &= file->is_read || spool_file_was_never_ours(file);
    }
    stored_reports_deinit(&courier->symbols);
    if (knows_all && spool->has_changed)
        sweep(courier, spool);
    return left;
}
