/* A core's notes: the threads' registers, the signal, the process and its mapped files. */
#include "backtracer/target/core/core_file.h"

#include <signal.h>
#include <string.h>

#include "backtracer/arch/core_registers.h"
#include "backtracer/base/alloc.h"

enum {
    NOTE_ALIGNMENT = 4,
    CODE_UNKNOWN = -128, /* no si_code, where a core has no siginfo. 0 would say that it was sent */
};

struct core_note {
    const char *owner;
    uint32_t type;
    const char *bytes;
    size_t size;
};

static bool copy_from(const struct core_note *note, void *into, size_t size)
{
    if (note->size >= size)
        memcpy(into, note->bytes, size);
    return note->size >= size;
}

/* NULL if the note is damaged, or there are too many. */
static struct thread *take_thread(struct core_file *core, const struct core_note *note)
{
    struct elf_prstatus status;
    if (core->threads.count == THREADS_MAX || !copy_from(note, &status, sizeof status))
        return NULL;
    if (!core->threads.count)
        core->signal = (struct signal_info){status.pr_cursig, CODE_UNKNOWN};
    struct thread *thread = threads_add(&core->threads);
    thread->tid = status.pr_pid;
    core_registers_unpack(status.pr_reg, &thread->registers, &thread->thread_pointer);
    thread->call_number = core_registers_call(status.pr_reg);
    thread->has_call_number = thread->call_number >= 0;
    return thread;
}

static void take_signal(struct core_file *core, const struct core_note *note)
{
    siginfo_t info;
    if (core->signal.code == CODE_UNKNOWN && copy_from(note, &info, sizeof info) &&
        info.si_signo == core->signal.number)
        core->signal = fault_of_siginfo(&info);
}

static void take_process(struct core_file *core, const struct core_note *note)
{
    struct elf_prpsinfo process;
    if (!copy_from(note, &process, sizeof process))
        return;
    core->pid = process.pr_pid;
    memcpy(core->name, process.pr_fname, sizeof core->name - 1);
}

static void take_auxiliary_vector(struct core_file *core, const struct core_note *note)
{
    Elf64_auxv_t entry;
    for (size_t at = 0; at + sizeof entry <= note->size; at += sizeof entry) {
        memcpy(&entry, note->bytes + at, sizeof entry);
        uint64_t *field = entry.a_type == AT_PHDR           ? &core->program_headers
                          : entry.a_type == AT_SYSINFO_EHDR ? &core->vdso
                          : entry.a_type == AT_EXECFN       ? &core->executable_name
                          : entry.a_type == AT_ENTRY        ? &core->entry
                                                            : NULL;
        if (field)
            *field = entry.a_un.a_val;
    }
}

/* A count and a page size, then three words for each range, and then all the paths. */
static void take_ranges(struct core_file *core, const struct core_note *note)
{
    struct {
        uint64_t count, page_size;
    } table;
    struct {
        uint64_t start, end, page;
    } entry;
    if (core->ranges || !copy_from(note, &table, sizeof table) ||
        table.count > (note->size - sizeof table) / sizeof entry)
        return;
    core->ranges = alloc_zeroed(table.count + 1, sizeof *core->ranges);
    size_t at = sizeof table + table.count * sizeof entry;
    uint64_t last_end = 0;
    for (size_t i = 0; i < table.count && at < note->size; i++) {
        memcpy(&entry, note->bytes + sizeof table + i * sizeof entry, sizeof entry);
        const char *path = note->bytes + at;
        size_t length = strnlen(path, note->size - at);
        at += length + 1;
        if (entry.start < last_end || entry.end <= entry.start)
            continue;
        size_t suffix = strlen(DELETED_SUFFIX);
        bool deleted = length > suffix && !memcmp(path + length - suffix, DELETED_SUFFIX, suffix);
        core->ranges[core->range_count++] = (struct core_range){
            entry.start, entry.end, entry.page * table.page_size,
            arena_substring(&core->arena, path, length - (deleted ? suffix : 0)), deleted};
        last_end = entry.end;
    }
}

static void take_vectors(struct core_file *core, const struct core_note *note,
                         struct thread *thread)
{
    if (thread->vectors || note->size < core_vectors_size)
        return;
    struct vector_registers *vectors = arena_alloc(&core->threads.arena, sizeof *vectors);
    memcpy(vectors->state, note->bytes, core_vectors_size);
    thread->vectors = vectors;
}

static void take_own_note(struct core_file *core, const struct core_note *note)
{
    struct signal_info signal = {0};
    switch (note->type) {
    case CORE_NOTE_THREAD_NAMES:
        core->thread_names = arena_alloc(&core->arena, note->size + 1);
        core->thread_name_count = note->size / sizeof *core->thread_names;
        copy_from(note, core->thread_names, note->size);
        break;
    case CORE_NOTE_SIGNAL:
        if (copy_from(note, &signal, offsetof(struct signal_info, access)))
            core->signal = signal;
        break;
    case CORE_NOTE_MAP:
        core->map_text = arena_substring(&core->arena, note->bytes, note->size);
        break;
    case CORE_NOTE_HOSTNAME:
        core->hostname = arena_substring(&core->arena, note->bytes, note->size);
        break;
    case CORE_NOTE_TIME:
        copy_from(note, &core->realtime_ns, sizeof core->realtime_ns);
        break;
    default:
        break;
    }
}

/* `*thread` is the one that the notes are about, until the next NT_PRSTATUS. */
static void take_note(struct core_file *core, const struct core_note *note, struct thread **thread)
{
    core->is_from_debugger |= strcmp(note->owner, "GDB") == 0;
    if (*thread && core_thread_pointer_note && note->type == core_thread_pointer_note &&
        strcmp(note->owner, "LINUX") == 0)
        copy_from(note, &(*thread)->thread_pointer, sizeof(uint64_t));
    if (strcmp(note->owner, CORE_NOTE_OWNER) == 0)
        take_own_note(core, note);
    if (strcmp(note->owner, "CORE") != 0)
        return;
    if (note->type == NT_PRSTATUS)
        *thread = take_thread(core, note);
    else if (note->type == NT_PRFPREG && *thread)
        take_vectors(core, note, *thread);
    else if (note->type == NT_SIGINFO)
        take_signal(core, note);
    else if (note->type == NT_PRPSINFO)
        take_process(core, note);
    else if (note->type == NT_AUXV)
        take_auxiliary_vector(core, note);
    else if (note->type == NT_FILE)
        take_ranges(core, note);
}

void core_file_take_notes(struct core_file *core, const char *bytes, size_t size)
{
    struct thread *thread = NULL;
    Elf64_Nhdr header;
    for (uint64_t at = 0; at + sizeof header <= size;) {
        memcpy(&header, bytes + at, sizeof header);
        uint64_t content = at + sizeof header + roundup((uint64_t)header.n_namesz, NOTE_ALIGNMENT);
        if (content + header.n_descsz > size)
            return;
        char owner[16] = "";
        memcpy(owner, bytes + at + sizeof header, MIN(header.n_namesz, sizeof owner - 1));
        take_note(core, &(struct core_note){owner, header.n_type, bytes + content, header.n_descsz},
                  &thread);
        at = content + roundup((uint64_t)header.n_descsz, NOTE_ALIGNMENT);
    }
}
