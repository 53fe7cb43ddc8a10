/* Threads and images as Sentry's event has them, and the writer that all its parts share. */
#pragma once

#include "backtracer/base/json/writer.h"
#include "backtracer/report/view.h"

struct sentry_writer {
    struct json_writer json;
    const struct view *view;
    struct arena *arena;
    /* Lowered until the event fits. */
    size_t items_max; /* of one list, such as a stack's frames */
    size_t text_max;
    bool drops_variables;
};

/* Cut to the writer's limit. */
void sentry_put_text(struct sentry_writer *writer, const char *key, const char *text);

/* Sentry takes registers for the innermost frame's, which after a handler they are not. */
bool sentry_registers_fit_stack(const struct report_thread *thread);

/* Each writes nothing if there is none. Registers that are withheld are left out. */
void sentry_put_registers(struct sentry_writer *writer, const char *key,
                          const struct report_thread *thread);
void sentry_put_stacktrace(struct sentry_writer *writer, const struct report_thread *thread);

/* An element of a list. */
void sentry_put_thread(struct sentry_writer *writer, const struct report_thread *thread,
                       bool has_stack);

/* `debug_meta`, and the images' packages as `modules`. */
void sentry_put_images(struct sentry_writer *writer);
