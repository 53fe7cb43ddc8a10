#include "backtracer/inspect/address_names.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/elf/symbol_name.h"
#include "backtracer/symbols/elf/symbol_table.h"
#include "backtracer/symbols/find/debug_search.h"
#include "backtracer/target/image_file.h"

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

static void open_debug_file(struct capture *capture, struct image *image,
                            const struct elf_file *own, struct elf_file *found)
{
    struct report_image described = {
        .path = image->path,
        .build_id = own->build_id,
        .is_foreign = capture->process.target->is_foreign,
    };
    /* The symbols stage makes the same search, and tells of its troubles. */
    struct answer unheard = {.fd = -1};
    struct debug_search search = {&described, capture->options->debug_dir, &unheard,
                                  .cached = &(struct cache_entry){0}};
    debug_search_separate(&search, own, found);
    buffer_deinit(&unheard.bytes);
}

static void name_in_image(struct capture *capture, struct image *image,
                          struct named_address *wanted, size_t count, enum name_search search,
                          struct arena *arena)
{
    AUTO_FREE uint64_t *offsets = alloc_zeroed(count, sizeof *offsets);
    AUTO_FREE struct symbol_match *matches = alloc_zeroed(count, sizeof *matches);
    for (size_t i = 0; i < count; i++)
        offsets[i] = wanted[i].address - image->bias;

    CLEANUP(elf_file_close) struct elf_file file = {0};
    CLEANUP(elf_file_close) struct elf_file debug_file = {0};
    int fd = image_file(image, capture->process.target);
    if (fd >= 0 && !elf_file_open(&file, fd, image->path)) {
        struct loaded_symbols table = symbol_table_of(&file, SHT_SYMTAB);
        if (!table.count && search == NAMES_FROM_DEBUG_DIR) {
            open_debug_file(capture, image, &file, &debug_file);
            table = symbol_table_of(&debug_file, SHT_SYMTAB);
        }
        if (!table.count)
            table = symbol_table_of(&file, SHT_DYNSYM);
        match_symbols(&table, &(struct address_list){offsets, count}, matches);
    }

    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        wanted[i].image = image;
        wanted[i].offset = offsets[i] - matches[i].start;
        if (!matches[i].name)
            continue;
        buffer_truncate(&text, 0);
        symbol_name_format(&text, matches[i].name, capture->options->demangle);
        wanted[i].symbol = arena_string(arena, buffer_text(&text));
    }
}

void address_names_find(struct capture *capture, struct named_address *wanted, size_t count,
                        enum name_search search, struct arena *arena)
{
    if (count)
        qsort(wanted, count, sizeof *wanted, compare_by_address);
    for (size_t first = 0, end = 1; first < count; first = end++) {
        struct image *image = process_image_at(&capture->process, wanted[first].address);
        if (!image)
            continue;
        while (end < count && wanted[end].address < image->end)
            end++;
        name_in_image(capture, image, wanted + first, end - first, search, arena);
    }
}

const char *address_names_text(const struct named_address *named, struct arena *arena)
{
    const char *name = named->symbol ? named->symbol : basename(named->image->path);
    return named->offset ? arena_format(arena, "%s+0x%" PRIx64, name, named->offset)
                         : arena_string(arena, name);
}
