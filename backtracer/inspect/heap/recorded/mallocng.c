#include "backtracer/inspect/heap/recorded/mallocng.h"

enum {
    WORD = sizeof(uint64_t),
    UNIT = 16, /* also the size of a group's header */
    SLOT_HEADER_SIZE = 4,
    AREA_SIZE = 4096, /* also the unit of a group's mapping */
    AREA_RECORDS = 101,
    AREAS_MAX = 1 << 16,
    DATA_SEARCH_MAX = 64 << 10,
    /* From the allocator's secret to its list of areas: a word more if it keeps the page size. */
    SECRET_DISTANCE = 56,
};

/* In units. */
static const uint16_t strides[] = {
    1,   2,   3,   4,    5,    6,    7,    8,    9,    10,   12,   15,   18,   20,   25,   31,
    36,  42,  50,  63,   72,   84,   102,  127,  146,  170,  204,  255,  292,  340,  409,  511,
    584, 682, 818, 1023, 1169, 1364, 1637, 2047, 2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191,
};

struct group_record {
    uint64_t links[2];
    uint64_t group; /* 0 if the record is spare */
    uint32_t available, freed;
    uint64_t last_slot : 5, is_freeable : 1, size_class : 6, mapped_pages : 52;
};

struct area {
    uint64_t secret;
    uint64_t next;
    int32_t record_count;
    struct group_record records[AREA_RECORDS];
};

static bool read_area(struct page_cache *memory, uint64_t address, struct area *area)
{
    return address && address % AREA_SIZE == 0 &&
           page_cache_read(memory, address, area, sizeof *area) &&
           area->record_count == AREA_RECORDS;
}

static bool holds_word(struct page_cache *memory, uint64_t address, uint64_t wanted)
{
    uint64_t word;
    return page_cache_read_word(memory, address, &word) && word == wanted;
}

/* The allocator's variables have no symbol, but each area repeats the secret that is among them. */
static uint64_t find_first_area(struct page_cache *memory, const struct image *libc)
{
    for (size_t i = 0; i < libc->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &libc->segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        uint64_t start = roundup(libc->bias + segment->p_vaddr, WORD), word;
        for (uint64_t at = start; at - start < MIN(segment->p_memsz, DATA_SEARCH_MAX); at += WORD) {
            struct area area;
            if (page_cache_read_word(memory, at, &word) && read_area(memory, word, &area) &&
                (holds_word(memory, at - SECRET_DISTANCE, area.secret) ||
                 holds_word(memory, at - SECRET_DISTANCE - WORD, area.secret)))
                return word;
        }
    }
    return 0;
}

static bool visit_group(const struct group_record *record, const struct mallocng_visitor *visitor)
{
    uint64_t mapped = (uint64_t)record->mapped_pages * AREA_SIZE;
    bool is_alone = mapped && !record->last_slot;
    if (record->group % UNIT || (!is_alone && record->size_class >= COUNT_OF(strides)))
        return false;
    uint64_t stride = is_alone ? mapped - UNIT : (uint64_t)strides[record->size_class] * UNIT;
    uint64_t size = MAX(mapped, UNIT + stride * (record->last_slot + 1U));
    if (record->group + size < record->group)
        return false;
    visitor->take_group(visitor->argument, (struct span){record->group, size});
    for (unsigned i = 0; i <= record->last_slot; i++) {
        if (!((record->available | record->freed) >> i & 1))
            visitor->take_used_slot(
                visitor->argument,
                (struct span){record->group + UNIT + i * stride, stride - SLOT_HEADER_SIZE});
    }
    return true;
}

bool mallocng_visit(struct process *process, const struct image *libc,
                    const struct mallocng_visitor *visitor)
{
    uint64_t address = find_first_area(process->memory, libc), remembered = 0;
    struct area area;
    for (size_t count = 1; count <= AREAS_MAX && read_area(process->memory, address, &area);
         count++) {
        for (size_t i = 0; i < AREA_RECORDS; i++) {
            if (area.records[i].group && !visit_group(&area.records[i], visitor))
                return false;
        }
        /* A list that runs in a circle comes back to what was remembered. */
        remembered = powerof2(count) ? address : remembered;
        address = area.next;
        if (!address || address == remembered)
            return !address;
    }
    return false;
}
