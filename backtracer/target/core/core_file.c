#include "backtracer/target/core/core_file.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "backtracer/arch/arch.h"
#include "backtracer/base/alloc.h"

enum {
    SEGMENTS_MAX = 1 << 22,
    NOTES_SIZE_MAX = 1 << 30, /* a thread's vector registers alone can take 11 KiB */
};

static const char *machine_name(unsigned machine)
{
    switch (machine) {
    case EM_X86_64:
        return "x86_64";
    case EM_AARCH64:
        return "aarch64";
    case EM_RISCV:
        return "riscv64";
    case EM_PPC64:
        return "ppc64";
    case EM_S390:
        return "s390x";
    default:
        return "another CPU";
    }
}

bool core_file_check_header(const void *bytes, size_t size, struct buffer *problem)
{
    Elf64_Ehdr header = {0};
    if (size)
        memcpy(&header, bytes, MIN(size, sizeof header));
    if (header.e_ident[EI_DATA] == ELFDATA2MSB) {
        header.e_type = __builtin_bswap16(header.e_type);
        header.e_machine = __builtin_bswap16(header.e_machine);
    }
    if (!size)
        buffer_add(problem, "it is empty, and so not a core file");
    else if (memcmp(header.e_ident, "MDMP", 4) == 0)
        buffer_add(problem, "it is a minidump, not a core file; lldb opens those");
    else if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        buffer_add(problem, "it is not a core file: it has no ELF header");
    else if (size < sizeof header)
        buffer_add(problem, "it is cut short, inside its ELF header");
    else if (header.e_type != ET_CORE)
        buffer_add(problem, "it is an ELF program, library or object, not a core file");
    else if (header.e_ident[EI_CLASS] != ELFCLASS64)
        buffer_add(problem, "it is the core of a 32-bit process, and only 64-bit ones are read");
    else if (header.e_machine != arch.elf_machine)
        buffer_format(problem, "it is a core for %s, and this inquest reads only those for %s",
                      machine_name(header.e_machine), arch.name);
    else if (header.e_ident[EI_DATA] != ELFDATA2LSB)
        buffer_add(problem, "it is not the core of a little-endian CPU");
    else if (header.e_phentsize != sizeof(Elf64_Phdr))
        buffer_add(problem, "its ELF header is damaged");
    else
        return true;
    return false;
}

/* How much of a part of the file is there. */
static uint64_t present_size(const struct core_file *core, uint64_t offset, uint64_t size)
{
    return offset < core->size ? MIN(size, core->size - offset) : 0;
}

static bool read_at(const struct core_file *core, uint64_t offset, void *into, size_t size)
{
    return pread(core->fd, into, size, (off_t)offset) == (ssize_t)size;
}

/* Past 65,534 segments, the count is in a section header, which the kernel writes last. */
static uint64_t count_segments(const struct core_file *core, const Elf64_Ehdr *header)
{
    Elf64_Shdr section;
    Elf64_Phdr first;
    if (header->e_phnum != PN_XNUM)
        return header->e_phnum;
    if (read_at(core, header->e_shoff, &section, sizeof section))
        return section.sh_info;
    return read_at(core, header->e_phoff, &first, sizeof first) && first.p_offset > header->e_phoff
               ? (first.p_offset - header->e_phoff) / sizeof first
               : PN_XNUM;
}

static int compare_segments(const void *left, const void *right)
{
    return COMPARE(((const struct core_segment *)left)->start,
                   ((const struct core_segment *)right)->start);
}

static void sort_segments(struct core_file *core)
{
    qsort(core->segments, core->segment_count, sizeof *core->segments, compare_segments);
    size_t kept = 0;
    for (size_t i = 0; i < core->segment_count; i++) {
        if (!kept || core->segments[kept - 1].end <= core->segments[i].start)
            core->segments[kept++] = core->segments[i];
    }
    core->segment_count = kept;
}

static void take_segments(struct core_file *core, const Elf64_Phdr *headers, size_t count)
{
    uint64_t notes_left = MIN(core->size, NOTES_SIZE_MAX);
    core->segments = alloc_zeroed(count + 1, sizeof *core->segments);
    for (const Elf64_Phdr *at = headers; at < headers + count; at++) {
        uint64_t present = present_size(core, at->p_offset, at->p_filesz);
        if (at->p_filesz)
            core->whole_size = MAX(core->whole_size, at->p_offset + at->p_filesz);
        if (at->p_type == PT_LOAD && at->p_vaddr + at->p_memsz > at->p_vaddr)
            core->segments[core->segment_count++] =
                (struct core_segment){at->p_vaddr,  at->p_vaddr + at->p_memsz,
                                      at->p_offset, at->p_vaddr + MIN(present, at->p_memsz),
                                      at->p_flags,  !at->p_filesz};
        if (at->p_type != PT_NOTE)
            continue;
        size_t size = MIN(present, notes_left);
        notes_left -= size;
        AUTO_FREE char *notes = alloc_zeroed(size + 1, 1);
        if (read_at(core, at->p_offset, notes, size))
            core_file_take_notes(core, notes, size);
    }
    sort_segments(core);
}

bool core_file_init(struct core_file *core, int fd, struct buffer *problem)
{
    *core = (struct core_file){.fd = fd};
    struct stat status;
    Elf64_Ehdr header;
    ssize_t size = pread(fd, &header, sizeof header, 0);
    if (size < 0 || fstat(fd, &status) != 0) {
        buffer_add(problem, strerror(errno));
        return false;
    }
    if (!core_file_check_header(&header, (size_t)size, problem))
        return false;
    core->whole_size = core->size = (uint64_t)status.st_size;

    uint64_t count = count_segments(core, &header);
    if (count > SEGMENTS_MAX) {
        buffer_format(problem, "it has more than %d segments", SEGMENTS_MAX);
        return false;
    }
    size_t table_size = count * sizeof(Elf64_Phdr);
    bool has_table = present_size(core, header.e_phoff, table_size) == table_size;
    AUTO_FREE Elf64_Phdr *headers = alloc_zeroed(has_table ? count + 1 : 1, sizeof *headers);
    if (!has_table || !read_at(core, header.e_phoff, headers, table_size)) {
        buffer_add(problem, "it is cut short, inside its table of segments");
        return false;
    }
    take_segments(core, headers, count);
    if (!core->threads.count)
        buffer_add(problem, core->whole_size > core->size
                                ? "it is cut short, before the registers of its first thread"
                                : "it is damaged: it has no thread's registers");
    return core->threads.count;
}

void core_file_deinit(struct core_file *core)
{
    free(core->segments);
    free(core->ranges);
    threads_deinit(&core->threads);
    arena_deinit(&core->arena);
}

/* `ends` is the first of `count` ascending numbers that lie `stride` bytes apart. */
static size_t first_above(const uint64_t *ends, size_t count, size_t stride, uint64_t address)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (ends[middle * (stride / sizeof *ends)] <= address)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

const struct core_segment *core_file_next_segment(const struct core_file *core, uint64_t address)
{
    size_t count = core->segment_count;
    if (!count || core->segments[count - 1].end <= address)
        return NULL;
    return core->segments +
           first_above(&core->segments->end, count, sizeof *core->segments, address);
}

const struct core_range *core_file_next_range(const struct core_file *core, uint64_t address)
{
    size_t count = core->range_count;
    if (!count || core->ranges[count - 1].end <= address)
        return NULL;
    return core->ranges + first_above(&core->ranges->end, count, sizeof *core->ranges, address);
}

static const struct core_segment *segment_holding(const struct core_file *core, uint64_t address)
{
    const struct core_segment *segment = core_file_next_segment(core, address);
    return segment && segment->start <= address && address < segment->stored_end ? segment : NULL;
}

size_t core_file_read(const struct core_file *core, uint64_t address, void *into, size_t size)
{
    const struct core_segment *segment = core_file_next_segment(core, address);
    if (core->map_text && segment && segment->start <= address && segment->has_no_bytes) {
        size = MIN(size, segment->end - address);
        memset(into, 0, size);
        return size;
    }
    segment = segment_holding(core, address);
    if (!segment)
        return 0;
    size = MIN(size, segment->stored_end - address);
    return read_at(core, segment->offset + (address - segment->start), into, size) ? size : 0;
}

bool core_file_holds(const struct core_file *core, uint64_t start, uint64_t end)
{
    for (const struct core_segment *segment;
         start < end && (segment = segment_holding(core, start));)
        start = segment->stored_end;
    return start >= end;
}

uint64_t core_file_find_data(const struct core_file *core, uint64_t *address, uint64_t limit)
{
    for (const struct core_segment *segment;
         *address < limit && (segment = core_file_next_segment(core, *address));
         *address = segment->end) {
        uint64_t start = MAX(*address, segment->start);
        if (start >= segment->stored_end)
            continue;
        uint64_t shift = segment->start - segment->offset;
        off_t data = lseek(core->fd, (off_t)(start - shift), SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            continue;
        off_t hole = data < 0 ? -1 : lseek(core->fd, data, SEEK_HOLE);
        uint64_t end = segment->stored_end;
        if (hole >= 0) {
            /* A segment need not start at a block of the file, and a word must not be split. */
            start = MAX(start, ((uint64_t)data + shift) / CACHE_PAGE_SIZE * CACHE_PAGE_SIZE);
            end = MIN(end, roundup((uint64_t)hole + shift, CACHE_PAGE_SIZE));
        }
        if (start < end) {
            *address = MIN(start, limit);
            return MIN(end, limit);
        }
    }
    return *address = limit;
}
