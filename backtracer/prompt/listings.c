#include "backtracer/prompt/listings.h"

#include <ctype.h>
#include <inttypes.h>

#include "backtracer/render/escape.h"

enum {
    BYTES_PER_ROW = 16
};

static void add_thread(const struct report *report, size_t index, struct buffer *into)
{
    const struct report_thread *thread = report->threads[index];
    buffer_format(into, "%zu: thread %d \"", index + 1, thread->tid);
    escape_for_terminal(into, thread->name ? thread->name : "");
    buffer_add(into, thread->crashed ? "\" (crashed)" : "\"");
}

void listing_of_threads(const struct report *report, size_t selected, struct buffer *into)
{
    for (size_t i = 0; i < report->thread_count; i++) {
        buffer_add(into, i == selected ? "* " : "  ");
        add_thread(report, i, into);
        const struct stack *stack = &report->threads[i]->stack;
        const char *function =
            stack->count ? frame_walk_innermost(stack->frames).call->function : NULL;
        if (function) {
            buffer_add(into, " in ");
            escape_for_terminal(into, function);
        }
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
