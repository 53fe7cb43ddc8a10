#include "backtracer/inspect/address_names.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"
#include "backtracer/symbols/elf/symbol_name.h"
#include "backtracer/symbols/elf/symbol_table.h"
#include "backtracer/symbols/find/debug_search.h"
#include "backtracer/target/process.h"

static int compare_by_address(const void *left, const void *right)
{
    return COMPARE(((const struct named_address *)left)->address,
                   ((const struct named_address *)right)->address);
}

static void match_symbols(const struct loaded_symbols *table, const struct address_list *offsets,
                          struct symbol_match *matches)
{
    for (size_t i = 0; i < table->count; i++) {
        Elf64_Sym symbol;
        memcpy(&symbol, (const char *)table->symbols + i * sizeof symbol, sizeof symbol);
        int type = ELF64_ST_TYPE(symbol.st_info);
        if ((type != STT_OBJECT && type != STT_FUNC) || symbol.st_shndx == SHN_UNDEF ||
            symbol.st_name >= table->strings_size)
            continue;
        const char *name = table->strings + symbol.st_name;
        struct address_span held =
            address_list_within(offsets, symbol.st_value, symbol.st_value + symbol.st_size);
        for (size_t j = held.first; j < held.end; j++) {
            if (!matches[j].name ||
                symbol_name_obscurity(name) < symbol_name_obscurity(matches[j].name))
                matches[j] = (struct symbol_match){name, symbol.st_value};
        }
    }
}

/* The work on one image. */
struct naming {
    struct inspection *inspection;
    struct image *image;
    struct named_address *wanted;
    size_t count;
    struct arena *arena;
    struct elf_file file;
    struct cache_entry cached;
    struct results unheard; /* the symbols pass makes the same search, and tells of its troubles */
    bool has_table;
};

static void name_from(struct naming *naming, const struct elf_file *file, uint32_t table_type)
{
    struct named_address *wanted = naming->wanted;
    AUTO_FREE uint64_t *offsets = alloc_zeroed(naming->count, sizeof *offsets);
    AUTO_FREE struct symbol_match *matches = alloc_zeroed(naming->count, sizeof *matches);
    for (size_t i = 0; i < naming->count; i++)
        offsets[i] = wanted[i].address - naming->image->bias;
    struct loaded_symbols table = symbol_table_of(file, table_type);
    match_symbols(&table, &(struct address_list){offsets, naming->count}, matches);

    for (size_t i = 0; i < naming->count; i++) {
        AUTO_BUFFER struct buffer text = {0};
        if (matches[i].name)
            symbol_name_format(&text, matches[i].name, naming->inspection->options->demangle);
        wanted[i].image = naming->image;
        wanted[i].symbol = arena_string(naming->arena, text.bytes);
        wanted[i].offset = offsets[i] - matches[i].start;
    }
    naming->has_table = table.count;
}

static void name_from_cache(void *argument)
{
    struct naming *naming = argument;
    CLEANUP(elf_file_close) struct elf_file member = {0};
    cache_entry_open(&naming->cached, naming->inspection->options->cache, naming->file.build_id,
                     &naming->unheard);
    if (cache_entry_member(&naming->cached, CACHE_DEBUG_FILE, 0, &member))
        name_from(naming, &member, SHT_SYMTAB);
}

static void name_from_debug_file(struct naming *naming)
{
    struct report_image described = {
        .path = naming->image->path,
        .build_id = naming->file.build_id,
        .is_foreign = naming->inspection->process->target->is_foreign,
    };
    struct debug_search search = {&described, naming->inspection->options->debug_dir,
                                  &naming->unheard, .cached = &naming->cached};
    CLEANUP(elf_file_close) struct elf_file found = {0};
    if (debug_search_separate(&search, &naming->file, &found))
        name_from(naming, &found, SHT_SYMTAB);
}

static void name_in_image(struct naming *naming, enum name_search search)
{
    int fd = image_file(naming->image, naming->inspection->process->target);
    bool searches = fd >= 0 && !elf_file_open(&naming->file, fd, naming->image->path) &&
                    search == NAMES_FROM_DEBUG_DIR;
    name_from(naming, &naming->file, SHT_SYMTAB);
    if (!naming->has_table && searches && strcmp(naming->inspection->options->cache, "no") != 0) {
        guard_run(name_from_cache, naming); /* a corrupt entry abandons the step */
        cache_entry_close(&naming->cached);
    }
    if (!naming->has_table && searches)
        name_from_debug_file(naming);
    if (!naming->has_table)
        name_from(naming, &naming->file, SHT_DYNSYM);
    elf_file_close(&naming->file);
    buffer_deinit(&naming->unheard.bytes);
}

void address_names_find(struct inspection *inspection, struct named_address *wanted, size_t count,
                        enum name_search search, struct arena *arena)
{
    if (count)
        qsort(wanted, count, sizeof *wanted, compare_by_address);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        struct image *image = process_image_at(inspection->process, wanted[first].address);
        if (!image)
            continue;
        while (end < count && wanted[end].address < image->end)
            end++;
        name_in_image(&(struct naming){inspection, image, wanted + first, end - first, arena,
                                       .unheard.fd = -1},
                      search);
    }
}

const char *address_names_text(const struct named_address *named, struct arena *arena)
{
    const char *name = named->symbol ? named->symbol : basename(named->image->path);
    return named->offset ? arena_format(arena, "%s+0x%" PRIx64, name, named->offset)
                         : arena_string(arena, name);
}
