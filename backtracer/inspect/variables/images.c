#include "backtracer/inspect/variables/images.h"

#include <inttypes.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/elf/symbol_name.h"
#include "backtracer/symbols/pool/symbolizer.h"

/* The report has only the images that a stack is in. The rest are found by path and build ID. */
static struct report_image describe(struct opened_images *images, const struct image *loaded)
{
    const struct inspection *inspection = images->query->inspection;
    const struct report_image *reported =
        address_table_get(&inspection->reported_images, loaded->start);
    if (reported)
        return *reported;
    char *build_id = arena_alloc(&images->arena, BUILD_ID_TEXT_SIZE);
    build_id_format(build_id, reader_over(loaded->build_id, loaded->build_id_size));
    const struct target *target = inspection->process->target;
    return (struct report_image){.path = loaded->path,
                                 .build_id = *build_id ? build_id : NULL,
                                 .fd = -1,
                                 .is_foreign = target->is_foreign,
                                 .root = target->root};
}

static void open_files(struct opened_images *images, struct opened_image *image)
{
    const struct inspection *inspection = images->query->inspection;
    struct symbol_settings settings =
        symbol_settings_for(inspection->options, images->query->deadline);
    /* A live process must not wait for a server. */
    bool may_download =
        settings.debuginfod && image->described.fd >= 0 && inspection->report->kind == REPORT_CRASH;
    images->notes.fd = -1;
    image->search = (struct debug_search){&image->described,
                                          settings.debug_directories,
                                          &images->notes,
                                          may_download,
                                          deadline_share(settings.deadline, 50),
                                          &image->cached};
    debug_search_image(&image->search, &image->files.own);
    cache_entry_open(&image->cached, settings.cache, image->described.build_id, &images->notes);
    image_files_find_debug(&image->files, &image->search, &image->cached);
    image->symbols = symbol_table_of(image->files.debug, SHT_SYMTAB);
    if (!image->symbols.count)
        image->symbols = symbol_table_best(&image->files.own);
    image->lookup = (struct source_lookup){&image->search, image->files.debug, settings.demangle};
}

struct opened_image *opened_images_at(struct opened_images *images, uint64_t address)
{
    const struct image *loaded = process_image_at(images->query->inspection->process, address);
    struct opened_image *image = images->first;
    while (image && image->loaded != loaded)
        image = image->next;
    if (image || !loaded)
        return image;
    image = arena_alloc(&images->arena, sizeof *image);
    *image = (struct opened_image){images, images->first, loaded, describe(images, loaded)};
    /* Listed first, so that a file which crashes us does so once. */
    images->first = image;
    open_files(images, image);
    return image;
}

struct source_finding *opened_image_find(struct opened_image *image,
                                         const struct address_list *addresses)
{
    struct source_lookup *lookup = &image->lookup;
    if (!lookup->debug_file || !elf_file_has_dwarf(lookup->debug_file))
        return NULL;
    if (!lookup->file)
        source_lookup_open(lookup);
    AUTO_FREE struct symbol_match *matches = alloc_zeroed(addresses->count, sizeof *matches);
    if (image->symbols.count)
        symbol_table_match(&image->symbols, addresses, matches);
    struct source_finding *findings = source_lookup_find(lookup, addresses, matches);
    return source_lookup_is_sound(lookup) ? findings : NULL;
}

uint64_t opened_image_function(const struct opened_image *image, const char *name)
{
    uint64_t found = 0;
    size_t length = strlen(name);
    for (size_t i = 0; i < image->symbols.count; i++) {
        Elf64_Sym symbol;
        const char *own = symbol_table_read(&image->symbols, i, &symbol);
        if (!own || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
            strncmp(own, name, length) != 0 || symbol_name_unversioned_length(own) != length)
            continue;
        if (found && found != symbol.st_value)
            return 0;
        found = symbol.st_value;
    }
    return found ? found + image->loaded->bias : 0;
}

static const char *find_name(struct opened_images *images, uint64_t address)
{
    struct opened_image *image = opened_images_at(images, address);
    uint64_t offset = image ? address - image->loaded->bias : 0;
    struct symbol_match match = {0};
    for (size_t i = 0; image && i < image->symbols.count; i++) {
        Elf64_Sym symbol;
        const char *name = symbol_table_read(&image->symbols, i, &symbol);
        int type = name ? ELF64_ST_TYPE(symbol.st_info) : STT_NOTYPE;
        if ((type == STT_FUNC || type == STT_OBJECT) && symbol.st_shndx != SHN_UNDEF &&
            offset - symbol.st_value < MAX(symbol.st_size, 1))
            symbol_match_improve(&match, name, &symbol);
    }
    if (!match.name)
        return "";
    AUTO_BUFFER struct buffer text = {0};
    symbol_name_format(&text, match.name, image->lookup.demangle);
    if (offset != match.start)
        buffer_format(&text, "+%" PRIu64, offset - match.start);
    return arena_string(&images->arena, buffer_text(&text));
}

bool opened_images_name(struct opened_images *images, uint64_t address, struct buffer *name)
{
    const char *text = address_table_get(&images->names, address);
    if (!text) {
        text = find_name(images, address);
        address_table_put(&images->names, address, (char *)text);
    }
    buffer_add(name, text);
    return *text;
}

size_t opened_images_pending_count(const struct opened_images *images)
{
    size_t count = 0;
    for (const struct opened_image *image = images->first; image; image = image->next)
        count += image->lookup.file ? dwarf_file_pending_count(image->lookup.file) : 0;
    return count;
}

void opened_images_load_pending(struct opened_images *images)
{
    for (struct opened_image *image = images->first; image; image = image->next) {
        if (image->lookup.file)
            dwarf_file_load_pending(image->lookup.file);
    }
}
