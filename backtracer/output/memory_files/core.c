/* An excerpt as an ELF core, with the kernel's notes in the kernel's order, and then ours. */
#include "backtracer/output/memory_files/layout.h"

#include <signal.h>
#include <string.h>

#include "backtracer/arch/arch.h"
#include "backtracer/arch/core_registers.h"
#include "backtracer/target/core_notes.h"

enum {
    NOTE_ALIGNMENT = 4
};

#define BELOW_KERNEL_HALF ((UINT64_C(1) << 55) - 1)

static void add_note(struct buffer *notes, const char *owner, uint32_t type, const void *content,
                     size_t size)
{
    Elf64_Nhdr header = {(uint32_t)strlen(owner) + 1, (uint32_t)size, type};
    buffer_append(notes, &header, sizeof header);
    buffer_append(notes, owner, header.n_namesz);
    layout_align(notes, NOTE_ALIGNMENT);
    buffer_append(notes, content, size);
    layout_align(notes, NOTE_ALIGNMENT);
}

/* Each thread has the signal, since gdb takes it from the last. */
static void add_status(struct buffer *notes, const struct excerpt_thread *listed, int signal)
{
    struct elf_prstatus status;
    memset(&status, 0, sizeof status);
    status.pr_info.si_signo = status.pr_cursig = (short)signal;
    status.pr_pid = listed->thread->tid;
    status.pr_fpvalid = listed->vectors != NULL;
    core_registers_pack(status.pr_reg, &listed->registers, listed->thread->thread_pointer);
    add_note(notes, "CORE", NT_PRSTATUS, &status, sizeof status);
}

static void add_other_registers(struct buffer *notes, const struct excerpt_thread *listed)
{
    if (listed->vectors)
        add_note(notes, "CORE", NT_PRFPREG, listed->vectors->state, core_vectors_size);
    if (core_thread_pointer_note)
        add_note(notes, "LINUX", core_thread_pointer_note, &listed->thread->thread_pointer,
                 sizeof listed->thread->thread_pointer);
    uint64_t signature = BELOW_KERNEL_HALF ^ arch.strip_signature(BELOW_KERNEL_HALF);
    const uint64_t masks[] = {signature, signature}; /* of data and of code */
    if (signature)
        add_note(notes, "LINUX", NT_ARM_PAC_MASK, masks, sizeof masks);
}

static void add_process(struct buffer *notes, const struct target *target)
{
    struct elf_prpsinfo info;
    memset(&info, 0, sizeof info);
    info.pr_sname = 'R';
    info.pr_pid = target->pid;
    memcpy(info.pr_fname, target->name, sizeof target->name);
    memcpy(info.pr_psargs, target->name, sizeof target->name);
    add_note(notes, "CORE", NT_PRPSINFO, &info, sizeof info);
}

static void add_signal(struct buffer *notes, const struct signal_info *signal)
{
    siginfo_t info;
    memset(&info, 0, sizeof info);
    info.si_signo = signal->number;
    info.si_code = signal->code;
    if (signal->code <= 0) {
        info.si_pid = signal->sender_pid;
        info.si_uid = signal->sender_uid;
    } else {
        info.si_addr = (void *)signal->address;
        info.si_syscall = signal->syscall;
        info.si_arch = signal->syscall_abi;
    }
    add_note(notes, "CORE", NT_SIGINFO, &info, sizeof info);
}

struct file_list {
    struct buffer ranges, paths;
    uint64_t count;
};

static void list_file(struct file_list *list, const struct mapping *mapping, uint64_t start,
                      uint64_t end)
{
    if (start >= end)
        return;
    uint64_t page = (mapping->file_offset + start - mapping->start) / CACHE_PAGE_SIZE;
    const uint64_t range[] = {start, end, page};
    buffer_append(&list->ranges, range, sizeof range);
    buffer_format(&list->paths, "%s%s", mapping->path, mapping->deleted ? DELETED_SUFFIX : "");
    buffer_append(&list->paths, "", 1);
    list->count++;
}

/*
 * gdb reads what a core lacks from the file that this note names, and from nowhere else. So memory
 * that may differ from its file is listed only where we have it, and the rest cannot be read.
 */
static void add_files(struct buffer *notes, const struct excerpt *excerpt)
{
    const struct memory_map *map = &excerpt->snapshot->process.map;
    struct file_list list = {0};
    for (size_t i = 0; i < map->count; i++) {
        const struct mapping *mapping = &map->mappings[i];
        if (!mapping->inode)
            continue;
        if (!mapping->writable && !spans_hold(&excerpt->globals, mapping->start)) {
            list_file(&list, mapping, mapping->start, mapping->end);
            continue;
        }
        for (size_t j = excerpt_search(excerpt, mapping->start);
             j < excerpt->piece_count && excerpt->pieces[j].mapping == mapping; j++) {
            struct span span = excerpt->pieces[j].span;
            list_file(&list, mapping, roundup(span.address, CACHE_PAGE_SIZE),
                      span_end(span) - span_end(span) % CACHE_PAGE_SIZE);
        }
    }
    AUTO_BUFFER struct buffer content = {0};
    const uint64_t header[] = {list.count, CACHE_PAGE_SIZE};
    buffer_append(&content, header, sizeof header);
    buffer_append(&content, buffer_text(&list.ranges), list.ranges.length);
    buffer_append(&content, buffer_text(&list.paths), list.paths.length);
    add_note(notes, "CORE", NT_FILE, content.bytes, content.length);
    buffer_deinit(&list.ranges);
    buffer_deinit(&list.paths);
}

static void add_own_notes(struct buffer *notes, const struct excerpt *excerpt)
{
    AUTO_BUFFER struct buffer content = {0};
    for (size_t i = 0; i < excerpt->thread_count; i++) {
        const struct thread *thread = excerpt->threads[i].thread;
        struct core_thread_name entry = {thread->tid};
        memcpy(entry.name, thread->name, strnlen(thread->name, sizeof entry.name - 1));
        buffer_append(&content, &entry, sizeof entry);
    }
    add_note(notes, CORE_NOTE_OWNER, CORE_NOTE_THREAD_NAMES, content.bytes, content.length);
    buffer_truncate(&content, 0);
    excerpt_print_map(excerpt, &content);
    add_note(notes, CORE_NOTE_OWNER, CORE_NOTE_MAP, content.bytes, content.length);

    const struct snapshot *snapshot = excerpt->snapshot;
    const struct target *target = snapshot->process.target;
    add_note(notes, CORE_NOTE_OWNER, CORE_NOTE_SIGNAL, &snapshot->signal, sizeof snapshot->signal);
    add_note(notes, CORE_NOTE_OWNER, CORE_NOTE_HOSTNAME, target->hostname,
             strlen(target->hostname) + 1);
    add_note(notes, CORE_NOTE_OWNER, CORE_NOTE_TIME, &target->event.realtime_ns,
             sizeof target->event.realtime_ns);
}

static void add_notes(struct buffer *notes, const struct excerpt *excerpt)
{
    const struct snapshot *snapshot = excerpt->snapshot;
    const struct buffer *vector = &excerpt->facts.auxiliary_vector;
    add_status(notes, excerpt->threads, snapshot->signal.number);
    add_process(notes, snapshot->process.target);
    add_signal(notes, &snapshot->signal);
    add_note(notes, "CORE", NT_AUXV, buffer_text(vector), vector->length);
    add_files(notes, excerpt);
    add_other_registers(notes, excerpt->threads);
    for (size_t i = 1; i < excerpt->thread_count; i++) {
        add_status(notes, &excerpt->threads[i], snapshot->signal.number);
        add_other_registers(notes, &excerpt->threads[i]);
    }
    add_own_notes(notes, excerpt);
}

/* A count that the header has no room for goes into a section header of its own. */
static void add_header(struct buffer *head, size_t segment_count)
{
    bool is_extended = segment_count >= PN_XNUM;
    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = (uint16_t)arch.elf_machine,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof header + (is_extended ? sizeof(Elf64_Shdr) : 0),
        .e_shoff = is_extended ? sizeof header : 0,
        .e_ehsize = sizeof header,
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = (uint16_t)MIN(segment_count, PN_XNUM),
        .e_shentsize = is_extended ? sizeof(Elf64_Shdr) : 0,
        .e_shnum = is_extended,
    };
    buffer_append(head, &header, sizeof header);
    Elf64_Shdr section = {.sh_size = 1, .sh_info = (uint32_t)segment_count};
    if (is_extended)
        buffer_append(head, &section, sizeof section);
}

void core_lay_out(const struct excerpt *excerpt, struct buffer *head, uint64_t *offsets)
{
    AUTO_BUFFER struct buffer notes = {0};
    add_notes(&notes, excerpt);
    size_t segment_count = 1 + excerpt->piece_count;
    add_header(head, segment_count);
    uint64_t offset = head->length + segment_count * sizeof(Elf64_Phdr);
    Elf64_Phdr segment = {PT_NOTE, .p_offset = offset, .p_filesz = notes.length,
                          .p_align = NOTE_ALIGNMENT};
    buffer_append(head, &segment, sizeof segment);
    offset += notes.length;
    for (size_t i = 0; i < excerpt->piece_count; i++) {
        const struct piece *piece = &excerpt->pieces[i];
        const struct mapping *mapping = piece->mapping;
        bool is_pages = (piece->span.address | piece->span.size) % CACHE_PAGE_SIZE == 0;
        uint64_t alignment = is_pages ? CACHE_PAGE_SIZE : 1;
        offsets[i] = piece->bytes ? roundup(offset, alignment) : offset;
        segment = (Elf64_Phdr){
            .p_type = PT_LOAD,
            .p_flags = PF_R | (mapping->writable ? PF_W : 0) | (mapping->executable ? PF_X : 0),
            .p_offset = offsets[i],
            .p_vaddr = piece->span.address,
            .p_filesz = piece->bytes ? piece->span.size : 0,
            .p_memsz = piece->span.size,
            .p_align = piece->bytes ? alignment : 1,
        };
        buffer_append(head, &segment, sizeof segment);
        offset = offsets[i] + segment.p_filesz;
    }
    buffer_append(head, notes.bytes, notes.length);
}
