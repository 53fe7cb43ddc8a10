/*
 * The reader: a forked child that parses the DWARF, and asks its parent for the process's memory.
 * It goes over all variables in rounds, and sends each as soon as it leaves nothing pending.
 */
#include <bsd/unistd.h>
#include <dwarf.h>
#include <errno.h>
#include <sys/socket.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/expendable.h"
#include "backtracer/base/guard.h"
#include "backtracer/inspect/variables/channel.h"
#include "backtracer/inspect/variables/describe.h"
#include "backtracer/symbols/bytes/worker_memory.h"

enum {
    ROUNDS_MAX = 64,
    SEND_SIZE = 4096, /* of the messages that gather before they are sent */
};

struct work {
    struct query *query;
    struct reader_progress *progress;
    struct opened_images images;
    struct buffer unsent;
    bool *is_frame_done;
    enum query_end end; /* the first failure */
    bool is_last_round;

    /* The step in hand. */
    struct variable_key key;
    struct variable_entry variable;
    bool is_unreadable;
    bool is_final; /* so far, all of the frame's variables are */
};

static int parent;

static void send_all(const void *bytes, size_t size)
{
    if (size && TEMP_FAILURE_RETRY(send(parent, bytes, size, MSG_NOSIGNAL)) != (ssize_t)size)
        _exit(1);
}

static void flush(struct work *work)
{
    send_all(work->unsent.bytes, work->unsent.length);
    buffer_truncate(&work->unsent, 0);
}

/* The cache asks for whole pages. */
static void ask_parent(void *source, struct memory_read *reads, size_t count)
{
    (void)source;
    for (struct memory_read *read = reads; read < reads + count; read++) {
        struct page_reply reply;
        send_all(&(struct message){MESSAGE_READ, .number = read->address}, sizeof(struct message));
        if (TEMP_FAILURE_RETRY(recv(parent, &reply, sizeof reply, MSG_WAITALL)) != sizeof reply)
            _exit(1);
        if ((read->succeeded = reply.is_readable))
            memcpy(read->into, reply.bytes, sizeof reply.bytes);
    }
}

static bool attempt(struct work *work, void (*step)(void *work))
{
    enum guard_outcome outcome = guard_run(step, work);
    if (outcome != GUARD_FINISHED && work->end == QUERY_FINISHED)
        work->end = outcome == GUARD_CRASHED ? QUERY_CRASHED : QUERY_OUT_OF_MEMORY;
    return outcome == GUARD_FINISHED;
}

static void add_text(struct buffer *payload, const struct buffer *text)
{
    static const char ellipsis[] = "...";
    size_t length = strlen(buffer_text(text));
    buffer_append(payload, buffer_text(text),
                  length > QUERY_TEXT_MAX ? QUERY_TEXT_MAX - strlen(ellipsis) : length);
    buffer_add(payload, length > QUERY_TEXT_MAX ? ellipsis : "");
    buffer_append(payload, "", 1);
}

static void send_variable(void *argument)
{
    struct work *work = argument;
    struct query_frame *frame = &work->query->frames[work->key.frame];
    size_t pending = opened_images_pending_count(&work->images);
    CLEANUP(description_deinit) struct description description = {.outcome = OUTCOME_UNREADABLE};
    const char *name = dwarf_entry_name(work->variable.entry);
    if (work->query->global)
        variable_global_name(&description.name, work->variable.entry);
    else
        buffer_add(&description.name, name ? name : "");
    if (!work->is_unreadable)
        describe_variable(&description, frame, &work->variable);
    if (opened_images_pending_count(&work->images) != pending) {
        work->is_final = false;
        if (!work->is_last_round)
            return;
        description.outcome = OUTCOME_UNREADABLE;
    }
    address_table_put(&work->query->is_settled, variable_key_number(work->key), work);
    if (!name || !*name || !source_lookup_is_sound(&frame->image->lookup))
        return;

    AUTO_BUFFER struct buffer whole = {0};
    struct message message = {MESSAGE_VARIABLE, .key = work->key,
                              .is_argument = work->variable.is_argument,
                              .has_value = description.outcome == OUTCOME_FOUND,
                              .is_unreadable = description.outcome == OUTCOME_UNREADABLE};
    buffer_pad(&whole, sizeof message);
    add_text(&whole, &description.name);
    add_text(&whole, &description.type);
    add_text(&whole, &description.value);
    message.size = (uint32_t)(whole.length - sizeof message);
    memcpy(whole.bytes, &message, sizeof message);
    buffer_append(&work->unsent, whole.bytes, whole.length);
    if (work->unsent.length >= SEND_SIZE)
        flush(work);
}

static bool is_stuck(const struct query *query, struct variable_key key)
{
    for (size_t i = 0; i < query->stuck_count; i++) {
        if (variable_key_number(query->stuck[i]) == variable_key_number(key))
            return true;
    }
    return false;
}

static void read_variable(struct work *work)
{
    if (address_table_get(&work->query->is_settled, variable_key_number(work->key)))
        return;
    work->progress->key = work->key;
    work->progress->is_at_variable = true;
    work->is_unreadable = is_stuck(work->query, work->key);
    if (!attempt(work, send_variable)) {
        work->is_unreadable = true;
        attempt(work, send_variable);
    }
    work->progress->is_at_variable = false;
}

static bool is_first_in_unit(const struct query *query, size_t index)
{
    size_t first = 0;
    while (!query->frames[first].is_wanted ||
           query->frames[first].state.unit != query->frames[index].state.unit)
        first++;
    return first == index;
}

static void read_frame(void *argument)
{
    struct work *work = argument;
    const struct query *query = work->query;
    struct evaluation_frame *frame = &query->frames[work->key.frame].state;
    struct scope *innermost = query->global ? scope_outermost(frame->scope) : frame->scope;
    if (query->global && !is_first_in_unit(query, work->key.frame))
        return;
    work->key.depth = 0;
    for (struct scope *scope = innermost; scope; scope = scope->caller)
        work->key.depth++;
    for (struct scope *scope = innermost; scope; scope = scope->caller) {
        work->key.depth--;
        CLEANUP(variable_entries_deinit) struct variable_entries entries = {0};
        size_t pending = opened_images_pending_count(&work->images);
        if (query->global)
            variable_entries_add_global(&entries, frame->unit, query->global);
        else
            variable_entries_add(&entries, frame->unit, scope->entry, frame->pc);
        bool is_listed = opened_images_pending_count(&work->images) == pending;
        work->is_final &= is_listed;
        for (size_t i = 0; is_listed && i < entries.count; i++) {
            work->key.position = (uint16_t)i;
            work->variable = entries.all[i];
            if (work->variable.is_argument || query->wanted == VARIABLES_ALL)
                read_variable(work);
        }
    }
}

static void load_pending(void *argument)
{
    opened_images_load_pending(&((struct work *)argument)->images);
}

static void read_in_rounds(struct work *work)
{
    bool is_final = false;
    for (int round = 1; !is_final && round <= ROUNDS_MAX; round++) {
        work->is_last_round = round == ROUNDS_MAX;
        is_final = true;
        for (size_t i = 0; i < work->query->frame_count; i++) {
            if (work->is_frame_done[i] || !work->query->frames[i].is_wanted)
                continue;
            work->key.frame = (uint32_t)i;
            work->is_final = true;
            work->is_frame_done[i] = !attempt(work, read_frame) || work->is_final;
            is_final &= work->is_frame_done[i];
        }
        flush(work);
        if (!is_final)
            attempt(work, load_pending);
    }
}

static void place_frames(void *argument)
{
    struct work *work = argument;
    describe_frames_of_image(&work->images, &work->query->frames[work->key.frame]);
}

static void read_all(void *argument)
{
    struct work *work = argument;
    struct query *query = work->query;
    struct process *process = query->inspection->process;
    process->memory = page_cache_create(ask_parent, NULL, process->target->cache_limit);
    work->is_frame_done = alloc_zeroed(query->frame_count, sizeof *work->is_frame_done);
    for (size_t i = 0; i < query->frame_count; i++) {
        work->key.frame = (uint32_t)i;
        if (!query->frames[i].image)
            attempt(work, place_frames);
    }
    read_in_rounds(work);
}

/* It must not reach the process or the report's outputs. What a sanitizer prints must be seen. */
static void keep_only_own_fds(const struct report *report)
{
    int last = parent;
    for (size_t i = 0; i < report->image_count; i++)
        last = MAX(last, report->images[i]->fd);
    for (int fd = 0; fd < last; fd++) {
        bool is_kept = fd == parent;
#ifdef __SANITIZE_ADDRESS__
        is_kept |= fd == STDERR_FILENO;
#endif
        for (size_t i = 0; i < report->image_count; i++)
            is_kept |= fd == report->images[i]->fd;
        if (!is_kept)
            close(fd);
    }
    closefrom(last + 1);
}

void reader_run(struct query *query, int socket, struct reader_progress *progress)
{
    struct work work = {query, progress, {query}};
    parent = socket;
    keep_only_own_fds(query->inspection->report);
    become_expendable();
    worker_memory_limit(query->memory);
    attempt(&work, read_all);
    send_all(&(struct message){MESSAGE_END, .number = work.end}, sizeof(struct message));
    _exit(0);
}
