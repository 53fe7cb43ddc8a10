#include "backtracer/cli/stored/stored_reports.h"

#include "backtracer/cli/stored/stored_names.h"
#include "backtracer/report/json/report_json.h"
#include "backtracer/report/script_frames.h"
#include "backtracer/report/symbol_notes.h"

void stored_reports_init(struct stored_reports *run, const struct options *options)
{
    *run = (struct stored_reports){options, memory_budget_for(options->max_memory)};
}

void stored_reports_deinit(struct stored_reports *run)
{
    lookup_memo_deinit(&run->memo);
}

void stored_reports_add_symbols(struct stored_reports *run, struct pipeline *pipeline)
{
    const struct options *options = run->options;
    struct report *report = &pipeline->report;
    if (options->demangle && options->format != FORMAT_JSON)
        stored_names_demangle(report);
    pipeline->memo = &run->memo;
    pipeline->memory = run->memory;
    pipeline_add_symbols(pipeline, options);
    for (size_t i = 0; !options->scripts && i < report->thread_count; i++)
        free(script_frames_take(&report->threads[i]->stack).frames);
    if (options->symbolicate != SYMBOLICATE_OFF)
        symbol_notes_list_missing(report, options->debug_dir);
}

const char *stored_reports_open(struct stored_reports *run, struct pipeline *pipeline,
                                struct json *tree, const char *service)
{
    struct report *report = &pipeline->report;
    const char *problem = report_read(report, tree);
    if (problem)
        return problem;
    if (!report->service)
        report->service = arena_string(&report->arena, service);
    stored_reports_add_symbols(run, pipeline);
    return NULL;
}
