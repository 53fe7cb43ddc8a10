#include "backtracer/report/json/activity.h"

void describe_activity(struct fields *outer, struct report_thread *thread)
{
    FIELD_WORD(outer, "state", &thread->state, report_state_names, STATE_UNKNOWN);
    if (fields_are_read(outer))
        thread->has_cpu_time = json_member(outer->stored, "cpu_ms", JSON_IS_NUMBER);
    if (thread->has_cpu_time)
        FIELD_INTEGER(outer, "cpu_ms", &thread->cpu_ms);

    struct fields fields;
    if (!fields_open(&fields, outer, "blocked_on", thread->blocked_on))
        return;
    if (fields_are_read(&fields)) {
        thread->blocked_on = arena_alloc(fields.arena, sizeof *thread->blocked_on);
        thread->blocked_on->has_descriptor = json_member(fields.stored, "fd", JSON_IS_NUMBER);
    }
    struct report_wait *wait = thread->blocked_on;
    field_text(&fields, "call", &wait->call);
    FIELD_WORD(&fields, "kind", &wait->kind, wait_kind_names, WAIT_UNKNOWN);
    field_text(&fields, "type", &wait->type);
    if (wait->has_descriptor)
        FIELD_INTEGER(&fields, "fd", &wait->descriptor);
    field_text(&fields, "path", &wait->path);
    FIELD_NONZERO(&fields, "tid", &wait->tid);
    FIELD_NONZERO(&fields, "pid", &wait->pid);
    field_text(&fields, "process_name", &wait->process_name);
    field_flag(&fields, "held_by_readers", &wait->is_held_by_readers);
    field_flag(&fields, "timed", &wait->is_timed);
    field_text(&fields, "summary", &wait->summary);
    fields_close(&fields);
}
