#include "backtracer/target/core/core_target.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/deadline.h"
#include "backtracer/base/units.h"
#include "backtracer/target/core/core_map.h"
#include "backtracer/target/core/hook_traces.h"
#include "backtracer/target/hook_data.h"
#include "backtracer/target/memory/image_exports.h"

static bool read_one(struct core_target *core, uint64_t address, char *into, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = core_file_read(&core->file, address + done, into + done, size - done);
        if (!part)
            part = core_images_read(&core->images, address + done, into + done, size - done);
        if (!part)
            return false;
    }
    return true;
}

static void read_memory(void *core, struct memory_read *reads, size_t count)
{
    for (struct memory_read *read = reads; read < reads + count; read++)
        read->succeeded = read_one(core, read->address, read->into, read->size);
}

static int read_map(struct target *target, struct memory_map *map)
{
    struct core_target *core = (struct core_target *)target;
    core_map_build(map, &core->images, core->program_break);
    return 0;
}

static void list_threads(struct target *target, struct threads *threads)
{
    const struct threads *stored = &((struct core_target *)target)->file.threads;
    for (size_t i = 0; i < stored->count; i++)
        *threads_add(threads) = stored->all[i];
}

/* Any other file of this machine says nothing of the process, whatever its path. */
static int open_file(struct target *target, const char *path)
{
    struct core_images *images = &((struct core_target *)target)->images;
    for (struct core_image *image = images->all; image < images->all + images->count; image++) {
        if (strcmp(image->first->path, path) != 0 || core_images_file(images, image) < 0)
            continue;
        int fd = fcntl(image->fd, F_DUPFD_CLOEXEC, 0);
        return fd < 0 ? -errno : fd;
    }
    return -ENOENT;
}

static uint64_t find_data(struct target *target, uint64_t *address, uint64_t limit)
{
    return core_file_find_data(&((struct core_target *)target)->file, address, limit);
}

/* The signals whose default is a core. A debugger stops with SIGTRAP at its own breakpoints. */
static bool is_crash(const struct core_file *file)
{
    static const int fatal[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
                                SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS};
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        if (file->signal.number == fatal[i])
            return fatal[i] != SIGTRAP || !file->is_from_debugger;
    }
    return false;
}

static void find_heap(struct core_target *core, struct process *process)
{
    struct image *libc = process_libc(process);
    uint64_t variable = libc ? image_exports_find(libc, process->memory, "__curbrk") : 0;
    if (variable)
        page_cache_read_word(process->memory, variable, &core->program_break);
    const struct mapping *heap = memory_map_find(&process->map, core->program_break - 1);
    if (core->file.size < core->file.whole_size)
        core->heap_obstacle = "the core is cut short";
    else if (core->file.map_text || (heap && !core_file_holds(&core->file, heap->start, heap->end)))
        core->heap_obstacle = "the core leaves the heap out, as one from core-to does";
    else if (libc && image_file(libc, &core->target) < 0)
        core->heap_obstacle =
            "the C library's file was not found; give it with --root or --debug-dir";
}

/* Our own cores list them in the threads' order. */
static void name_threads(struct core_file *file)
{
    for (size_t i = 0; i < file->threads.count; i++) {
        struct thread *thread = &file->threads.all[i];
        if (i < file->thread_name_count && file->thread_names[i].tid == thread->tid)
            memcpy(thread->name, file->thread_names[i].name, sizeof thread->name - 1);
        else if (thread->tid == file->pid)
            memcpy(thread->name, file->name, sizeof thread->name);
    }
}

/* Completes the notes from what is in memory. */
static void look(struct core_target *core)
{
    struct target *target = &core->target;
    struct threads *threads = &core->file.threads;
    CLEANUP(process_deinit) struct process process;
    process_init(&process, target);
    find_heap(core, &process);
    target->hook = hook_data_find(&process);
    for (size_t i = 0; i < threads->count; i++)
        hook_data_add_facts(&target->hook, target, &threads->all[i]);
    name_threads(&core->file);
    hook_traces_apply(&process, threads);
    struct signal_info *signal = &target->event.signal;
    if (!signal->trap)
        signal->access = fault_decode_access(process.memory, signal, &threads->all->registers);
}

bool core_target_init(struct core_target *core, int fd, int64_t written_ns,
                      struct core_search search, struct buffer *problem)
{
    static const struct target_ops ops = {read_memory, read_map, list_threads, open_file,
                                          find_data};
    *core = (struct core_target){0};
    struct core_file *file = &core->file;
    if (!core_file_init(file, fd, problem))
        return false;
    core_images_init(&core->images, file, search);
    bool crashed = is_crash(file);
    core->target = (struct target){
        .ops = &ops,
        .event = {.kind = crashed ? EVENT_CRASH : EVENT_DUMP,
                  .signal = crashed ? file->signal : (struct signal_info){0},
                  .tid = file->threads.all->tid,
                  .monotonic_ns = monotonic_ns(),
                  .realtime_ns = file->realtime_ns ? file->realtime_ns : written_ns},
        .pid = file->pid ? file->pid : file->threads.all->tid,
        .program_headers = file->program_headers,
        .vdso = file->vdso,
        .executable_name = file->executable_name,
        .is_core = true,
    };
    memcpy(core->target.name, file->name, sizeof file->name);
    if (file->hostname)
        snprintf(core->target.hostname, sizeof core->target.hostname, "%s", file->hostname);
    look(core);
    return true;
}

void core_target_deinit(struct core_target *core)
{
    core_images_deinit(&core->images);
    core_file_deinit(&core->file);
}

void core_target_note_gaps(const struct core_target *core, struct notes *notes)
{
    const struct core_file *file = &core->file;
    if (file->whole_size > file->size) {
        notes->incomplete = true;
        notes_add(notes, NOTE_CORE_PARTIAL,
                  "the core is cut short, at %s of %s; a stack ends where its memory is missing",
                  size_text(file->size).text, size_text(file->whole_size).text);
    }
    if (!file->range_count) {
        notes->incomplete = true;
        notes_add(notes, NOTE_CORE_PARTIAL,
                  "the core does not say which files were mapped, so their code cannot be read");
    }
}

void core_target_note_file(struct core_target *core, uint64_t address, struct notes *notes)
{
    const struct core_range *range = core_file_next_range(&core->file, address);
    if (!range || range->start > address)
        return;
    struct core_image *image = core_images_of(&core->images, range);
    core_images_file(&core->images, image);
    if (image->headers || !core_file_holds(&core->file, range->start, range->end))
        core_images_explain(image, notes); /* or else it is generated code, in a file of its own */
}
