#include "backtracer/target/jit/registered_frames.h"

#include <string.h>

#include "backtracer/base/address_table.h"
#include "backtracer/base/alloc.h"
#include "backtracer/target/jit/variables.h"

enum {
    READS_MAX = 1 << 20, /* of records, objects and nodes together */
    LIBRARY_DATA_MAX = 64 << 10,
    TREE_DEPTH_MAX = 12,
    INNER_FANOUT = 15,
    LEAF_FANOUT = 10,
};

/* libgcc's record of one registration. */
struct gcc_object {
    uint64_t lowest_pc, text_base, data_base;
    uint64_t records; /* or, once it is sorted, a vector that starts with that address */
    uint64_t flags;
    uint64_t next; /* until GCC 12 */
};

enum {
    OBJECT_IS_SORTED = 1,
    OBJECT_IS_ARRAY = 2, /* of runs, up to a null pointer */
};

/* From GCC 13, the objects are in a B-tree. */
struct gcc_node {
    uint64_t lock;
    uint32_t count;
    enum {
        NODE_INNER,
        NODE_LEAF
    } type;
    union {
        struct {
            uint64_t separator, node;
        } children[INNER_FANOUT];
        struct {
            uint64_t base, size, object;
        } entries[LEAF_FANOUT];
    };
};

/* LLVM's libunwind keeps an array of these. */
struct llvm_entry {
    uint64_t group, start, end, fde;
};

struct search {
    struct registered_frames *frames;
    struct process *process;
    struct address_table seen;
    size_t reads_left;
};

static bool read_once(struct search *search, uint64_t address, void *into, size_t size)
{
    if (!address || !search->reads_left || address_table_get(&search->seen, address))
        return false;
    search->reads_left--;
    return page_cache_read(search->process->memory, address, into, size);
}

static void mark_seen(struct search *search, uint64_t address)
{
    address_table_put(&search->seen, address, search);
}

static void add_table(struct search *search, struct eh_records table)
{
    struct registered_frames *frames = search->frames;
    frames->tables = alloc_grow(frames->tables, &frames->capacity, frames->count + 1, sizeof table);
    frames->tables[frames->count++] = table;
}

static bool add_run(struct search *search, uint64_t first)
{
    struct eh_records table;
    if (!eh_records_measure(search->process->memory, first, &search->reads_left, &table))
        return false;
    add_table(search, table);
    return true;
}

/* Returns the next of its list, or 0. */
static uint64_t add_object(struct search *search, uint64_t address)
{
    struct gcc_object object;
    /* A tree's objects may lack the last field, but not the end of their block of the heap. */
    if (!read_once(search, address, &object, sizeof object) ||
        ((object.flags & OBJECT_IS_SORTED) &&
         !read_once(search, object.records, &object.records, sizeof object.records)))
        return 0;
    bool is_sound = !(object.flags & OBJECT_IS_ARRAY) && add_run(search, object.records);
    for (uint64_t at = object.records, run;
         (object.flags & OBJECT_IS_ARRAY) && read_once(search, at, &run, sizeof run) &&
         add_run(search, run);
         at += sizeof run)
        is_sound = true;
    if (!is_sound)
        return 0;
    mark_seen(search, address);
    return object.next;
}

static void add_tree(struct search *search, uint64_t root)
{
    uint64_t pending[TREE_DEPTH_MAX * INNER_FANOUT] = {root};
    for (size_t count = 1; count;) {
        struct gcc_node node;
        uint64_t address = pending[--count];
        if (!read_once(search, address, &node, sizeof node) || !node.count)
            continue;
        if (node.type == NODE_LEAF && node.count <= LEAF_FANOUT) {
            for (size_t i = 0; i < node.count; i++)
                add_object(search, node.entries[i].object);
        } else if (node.type == NODE_INNER && node.count <= INNER_FANOUT &&
                   count + node.count <= COUNT_OF(pending)) {
            mark_seen(search, address);
            for (size_t i = 0; i < node.count; i++)
                pending[count++] = node.children[i].node;
        }
    }
}

static void add_from_gcc(struct search *search, uint64_t variable)
{
    uint64_t head;
    if (!read_once(search, variable, &head, sizeof head))
        return;
    for (uint64_t object = head; object;)
        object = add_object(search, object);
    add_tree(search, head);
}

/* Past the entries in use lie those that were removed, so the array's end must be known. */
static void add_from_llvm(struct search *search, uint64_t start_variable, uint64_t end_variable)
{
    uint64_t at, end;
    struct llvm_entry entry;
    if (!read_once(search, start_variable, &at, sizeof at) ||
        !read_once(search, end_variable, &end, sizeof end) || (end - at) % sizeof entry)
        return;
    for (; at < end && read_once(search, at, &entry, sizeof entry); at += sizeof entry) {
        struct eh_records table;
        if (!eh_records_measure(search->process->memory, entry.fde, &(size_t){1}, &table) ||
            table.code.address != entry.start)
            return;
        add_table(search, table);
    }
}

static bool is_library(const struct image *image, const char *prefix)
{
    const char *slash = strrchr(image->path, '/');
    return strncmp(slash ? slash + 1 : image->path, prefix, strlen(prefix)) == 0;
}

static void try_data(struct search *search, const struct image *image, bool is_llvm)
{
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W) ||
            segment->p_memsz > LIBRARY_DATA_MAX)
            continue;
        uint64_t start = roundup(image->bias + segment->p_vaddr, sizeof start);
        /* libgcc's start as zeros, and so lie past the part that is from the file. */
        uint64_t first = is_llvm ? 0 : segment->p_filesz / sizeof start * sizeof start;
        uint64_t end = is_llvm ? segment->p_filesz : segment->p_memsz;
        for (uint64_t at = first; at < end; at += sizeof start) {
            if (is_llvm)
                add_from_llvm(search, start + at, start + at + sizeof start);
            else
                add_from_gcc(search, start + at);
        }
    }
}

static void search_image(struct search *search, struct image *image)
{
    static const char *const names[] = {
        "_ZN9libunwind13DwarfFDECacheINS_17LocalAddressSpaceEE7_bufferE",
        "_ZN9libunwind13DwarfFDECacheINS_17LocalAddressSpaceEE11_bufferUsedE",
        "unseen_objects",
        "seen_objects",
        "registered_frames",
    };
    uint64_t addresses[COUNT_OF(names)];
    bool is_llvm = is_library(image, "libunwind.so.1");
    if (is_llvm || is_library(image, "libgcc_s")) {
        try_data(search, image, is_llvm);
        return;
    }
    variables_find(search->process, image, names, addresses, COUNT_OF(names));
    add_from_llvm(search, addresses[0], addresses[1]);
    for (size_t i = 2; i < COUNT_OF(names); i++)
        add_from_gcc(search, addresses[i]);
}

void registered_frames_read(struct registered_frames *frames, struct process *process)
{
    struct search search = {frames, process, .reads_left = READS_MAX};
    process_find_all_images(process);
    for (size_t i = 0; i < process->image_count; i++)
        search_image(&search, process->images[i]);
    address_table_deinit(&search.seen);
}

void registered_frames_deinit(struct registered_frames *frames)
{
    free(frames->tables);
}
