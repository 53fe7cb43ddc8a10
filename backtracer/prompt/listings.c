#include "backtracer/prompt/listings.h"

#include <ctype.h>
#include <inttypes.h>

#include "backtracer/output/text/outline.h"
#include "backtracer/output/text/style.h"

enum {
    BYTES_PER_ROW = 16
};

/* The innermost frame would say the same of every thread that waits. */
static void add_own_function(const struct view *view, const struct stack *stack,
                             struct buffer *into)
{
    CLEANUP(outline_deinit) struct outline outline;
    outline_init(&outline, view, stack);
    size_t own = outline_first_own(&outline);
    const char *function = own < outline.count ? outline.rows[own].call.function : NULL;
    if (!function && stack->count)
        function = frame_call(stack->frames)->function;
    if (function) {
        buffer_add(into, " in ");
        text_add(into, view, function);
    }
}

void listing_of_threads(const struct view *view, size_t selected, struct buffer *into)
{
    for (size_t i = 0; i < view->report->thread_count; i++) {
        const struct report_thread *thread = view->report->threads[i];
        buffer_format(into, "%c %zu: thread %d \"", i == selected ? '*' : ' ', i + 1, thread->tid);
        text_add(into, view, thread->name ? thread->name : "");
        buffer_add(into, thread->crashed ? "\" (crashed)" : "\"");
        add_own_function(view, &thread->stack, into);
        buffer_add(into, "\n");
    }
}

static void add_row(uint64_t address, const unsigned char *bytes, size_t count, struct buffer *into)
{
    buffer_format(into, "  0x%012" PRIx64 " ", address);
    for (size_t i = 0; i < count; i++)
        buffer_format(into, i % 4 ? "%02x" : " %02x", bytes[i]);
    for (size_t i = count; i < BYTES_PER_ROW; i++)
        buffer_add(into, i % 4 ? "  " : "   ");
    buffer_add(into, "  ");
    for (size_t i = 0; i < count; i++)
        buffer_format(into, "%c", isprint(bytes[i]) ? bytes[i] : '.');
    buffer_add(into, "\n");
}

void listing_of_memory(struct target *target, uint64_t address, size_t size, struct buffer *into)
{
    for (size_t done = 0; done < size; done += BYTES_PER_ROW) {
        unsigned char bytes[BYTES_PER_ROW];
        size_t wanted = MIN(size - done, sizeof bytes);
        size_t count = wanted;
        while (count && !target_read(target, address + done, bytes, count))
            count--;
        if (count)
            add_row(address + done, bytes, count, into);
        if (count < wanted) {
            buffer_format(into, "Cannot read memory at 0x%" PRIx64 ".\n", address + done + count);
            return;
        }
    }
}
