#include "backtracer/symbols/layouts/catalogue.h"

#include <dwarf.h>
#include <libiberty/demangle.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"
#include "backtracer/symbols/layouts/records.h"
#include "backtracer/symbols/variables/location.h"
#include "backtracer/symbols/variables/type_index.h"
#include "backtracer/symbols/variables/type_units.h"

enum {
    MINOR_DWARF_MAX = 1 << 20, /* of each image that holds little */
    OTHER_DWARF_MAX = 4 << 20, /* of all that are searched only for a definition */
    LOWEST_ADDRESS = 0x100,    /* below it lies what the linker dropped */
    STARTS_FOLLOWED_MAX = 256, /* in one record */
};

struct catalogued_image {
    bool is_open, is_read;
    const char *cache;
    struct debug_search search;
    struct cache_entry cached;
    struct image_files files;
    struct source_lookup lookup;
};

struct definition {
    struct dwarf_entry record;
    uint32_t image;
    const char *full_name; /* NULL until it is needed */
    struct definition *next;
};

/* Where the walk is. */
struct visit {
    struct catalogue *catalogue;
    uint32_t image;
    struct source_unit *unit; /* NULL in one that has only types */
    bool enters_functions;
};

static void add_extension(struct catalogue *catalogue, struct dwarf_entry start,
                          struct layout_extension extension)
{
    uint64_t key = record_loose_key(start);
    struct catalogued_extension *first = address_table_get(&catalogue->extensions, key);
    for (const struct catalogued_extension *known = first; known; known = known->next) {
        if (memcmp(&known->extension, &extension, sizeof extension) == 0)
            return;
    }
    struct catalogued_extension *added = arena_alloc(&catalogue->arena, sizeof *added);
    *added = (struct catalogued_extension){extension, first};
    address_table_put(&catalogue->extensions, key, added);
}

/* A record that holds nothing but its start is no extension of that: either name is true of it. */
static void add_starts(struct catalogue *catalogue, struct dwarf_entry record,
                       struct layout_extension extension, bool has_more, int *room)
{
    size_t count = 0;
    for (struct type_member member = {0}; count < 2 && type_next_member(&record, &member);)
        count++;
    for (struct type_member member = {0}; *room > 0 && type_next_member(&record, &member);) {
        struct dwarf_entry start;
        if (!member.has_offset || member.bit_offset || !type_peeled_of(member.entry, &start))
            continue;
        --*room;
        bool is_array = dwarf_tag(&start.die) == DW_TAG_array_type;
        if (is_array && !type_peeled_of(start, &start))
            continue;
        bool is_more = has_more || count > 1 || is_array;
        if (is_more && (type_is_record(&start) || type_is_pointer(&start)))
            add_extension(catalogue, start, extension);
        if (type_is_record(&start))
            add_starts(catalogue, start, extension, is_more, room);
    }
}

static void add_definition(const struct visit *visit, struct address_table *table, uint64_t key,
                           struct dwarf_entry record)
{
    struct definition *added = arena_alloc(&visit->catalogue->arena, sizeof *added);
    *added = (struct definition){record, visit->image, .next = address_table_get(table, key)};
    address_table_put(table, key, added);
}

static uint64_t identifier_key(const char *name)
{
    char identifier[LAYOUT_NAME_MAX] = "";
    memcpy(identifier, name, MIN(strcspn(name, "<["), sizeof identifier - 1));
    return record_hash_text(0, identifier);
}

static void visit_record(const struct visit *visit, struct dwarf_entry record, bool is_library)
{
    struct catalogue *catalogue = visit->catalogue;
    uint64_t size = dwarf_entry_number(&record, DW_AT_byte_size, 0);
    if (record_is_declaration(record) || size > UINT32_MAX)
        return;
    const char *name = record_own_name(record);
    uint64_t key = record_loose_key(record);
    if (*name)
        add_definition(visit, &catalogue->definitions, key, record);
    if (*name && record_is_polymorphic(record))
        add_definition(visit, &catalogue->classes, identifier_key(name), record);

    /* The library's records start with the program's only as their containers. */
    key += address_hash(size << 32 | dwarf_entry_number(&record, DW_AT_decl_line, 0));
    if (is_library || address_table_get(&catalogue->extended, key))
        return;
    address_table_put(&catalogue->extended, key, catalogue);
    add_starts(catalogue, record,
               (struct layout_extension){(uint32_t)size, record_is_flexible(record)}, false,
               &(int){STARTS_FOLLOWED_MAX});
}

static bool read_place(const struct visit *visit, struct dwarf_entry *variable,
                       struct layout_subject *subject)
{
    Dwarf_Attribute value;
    Dwarf_Block block;
    if (!dwarf_attr(&variable->die, DW_AT_location, &value) || dwarf_formblock(&value, &block) != 0)
        return false;
    struct reader expression = reader_over(block.data, block.length);
    struct location_operation operation;
    if (!location_next_operation(visit->unit, &expression, &operation))
        return false;
    subject->place = operation.operand;
    if (expression.left == 1 && (*expression.at == DW_OP_form_tls_address ||
                                 *expression.at == DW_OP_GNU_push_tls_address)) {
        subject->kind = LAYOUT_RECORD_THREAD_LOCAL;
        return true;
    }
    subject->kind = LAYOUT_RECORD_GLOBAL;
    if (operation.atom != DW_OP_addr || subject->place < LOWEST_ADDRESS)
        return false;
    /* clang merges small variables into one block. */
    if (!location_next_operation(visit->unit, &expression, &operation))
        return !expression.failed;
    subject->place += operation.operand;
    return operation.atom == DW_OP_plus_uconst && !expression.left;
}

static bool is_wanted(const struct layout_query_image *asked, bool is_thread_local, uint64_t place,
                      uint64_t size)
{
    if (size < sizeof(uint64_t) || is_thread_local)
        return size >= sizeof(uint64_t) && asked->wants_thread_locals;
    struct address_span held = address_list_within(
        &(struct address_list){asked->granules.offsets, asked->granules.count},
        place / LAYOUT_QUERY_GRANULE, (place + size - 1) / LAYOUT_QUERY_GRANULE + 1);
    return held.first != held.end;
}

static void visit_variable(const struct visit *visit, struct dwarf_entry variable)
{
    struct catalogue *catalogue = visit->catalogue;
    const struct layout_query_image *asked = &catalogue->query->images[visit->image];
    struct layout_subject subject = {.image = visit->image};
    struct dwarf_entry type;
    if (!visit->unit || !read_place(visit, &variable, &subject) || !type_of(variable, &type))
        return;
    if (!is_wanted(asked, subject.kind == LAYOUT_RECORD_THREAD_LOCAL, subject.place,
                   type_size(type)))
        return;
    struct catalogued_variable *added = arena_alloc(&catalogue->arena, sizeof *added);
    *added = (struct catalogued_variable){subject, variable, catalogue->variables};
    catalogue->variables = added;
}

static void visit_children(const struct visit *visit, struct dwarf_entry parent, bool is_library,
                           int depth)
{
    struct dwarf_entry child;
    for (bool more = depth < TYPE_SCOPE_DEPTH_MAX && dwarf_entry_child(&parent, &child); more;
         more = dwarf_entry_next(&child)) {
        int tag = dwarf_tag(&child.die);
        if (tag == DW_TAG_variable) {
            visit_variable(visit, child);
        } else if (type_is_record(&child)) {
            visit_record(visit, child, is_library);
            visit_children(visit, child, is_library, depth + 1);
        } else if (tag == DW_TAG_namespace) {
            visit_children(visit, child, depth ? is_library : record_is_library(child), depth + 1);
        } else if (tag == DW_TAG_lexical_block ||
                   (tag == DW_TAG_subprogram && visit->enters_functions &&
                    !type_is_record(&parent))) {
            visit_children(visit, child, is_library, depth + 1);
        }
    }
}

/* All at once, so that nothing is ever pending, and libdw needs no second handle. */
static void load_file(struct dwarf_file *file)
{
    section_load_all(&file->sections[SECTION_STR]);
    for (size_t i = 0; unit_map_reach(&file->map, i); i++)
        unit_map_show(&file->map, &file->map.units[i], UNIT_WHOLE);
}

static void visit_types(const struct visit *visit, struct dwarf_file *file, bool has_only_types)
{
    struct dwarf_entry root;
    for (size_t i = 0; i < file->map.count; i++) {
        struct unit *unit = &file->map.units[i];
        if ((has_only_types || !unit->may_have_code) &&
            dwarf_file_root(file, unit, UNIT_WHOLE, &root))
            visit_children(visit, root, false, 0);
    }
    for (uint64_t offset = 0; type_units_next_apart(file, &offset, &root);)
        visit_children(visit, root, false, 0);
}

static void open_cached(void *argument)
{
    struct catalogued_image *image = argument;
    cache_entry_open(&image->cached, image->cache, image->search.image->build_id,
                     image->search.results);
    cache_entry_read_all(&image->cached);
    if (cache_entry_debug_file(&image->cached, image->files.debug, &image->files.cached))
        image->files.debug = &image->files.cached;
}

/* Returns the size of its DWARF. */
static uint64_t open_image(struct catalogue *catalogue, size_t index)
{
    struct catalogued_image *image = &catalogue->images[index];
    const struct report_image *described = &catalogue->query->images[index].described;
    if (!image->is_open) {
        image->is_open = true;
        image->cache = catalogue->settings->cache;
        image->search = (struct debug_search){described, catalogue->settings->debug_directories,
                                              &catalogue->notes, .cached = &image->cached};
        debug_search_image(&image->search, &image->files.own);
        image_files_find_debug(&image->files, &image->search, &image->cached);
        if (!elf_file_has_dwarf(image->files.debug) && image->cache &&
            guard_run(open_cached, image) != GUARD_FINISHED)
            cache_entry_close(&image->cached);
        image->lookup = (struct source_lookup){&image->search, image->files.debug};
        if (elf_file_has_dwarf(image->files.debug))
            source_lookup_open(&image->lookup);
    }
    return image->lookup.file ? image->lookup.file->sections[SECTION_INFO].size : 0;
}

/* Functions are most of the DWARF. The symbol of a static variable in one has a dot, or _ZZ. */
static bool may_want_local(const struct layout_query_image *asked, const struct elf_file *file)
{
    struct loaded_symbols table = symbol_table_of(file, SHT_SYMTAB);
    for (size_t i = 0; i < table.count; i++) {
        Elf64_Sym symbol;
        const char *name = symbol_table_read(&table, i, &symbol);
        int type = name ? ELF64_ST_TYPE(symbol.st_info) : STT_NOTYPE;
        if ((type == STT_OBJECT || type == STT_TLS) &&
            (strchr(name, '.') || strncmp(name, "_ZZ", strlen("_ZZ")) == 0) &&
            is_wanted(asked, type == STT_TLS, symbol.st_value, symbol.st_size))
            return true;
    }
    return !table.count;
}

static void read_image(struct catalogue *catalogue, size_t index)
{
    struct source_lookup *lookup = &catalogue->images[index].lookup;
    struct visit visit = {catalogue, (uint32_t)index};
    load_file(lookup->file);
    if (lookup->file->shared)
        load_file(lookup->file->shared);
    if (!source_lookup_is_sound(lookup))
        return;
    catalogue->images[index].is_read = true;
    if (lookup->file->shared)
        visit_types(&visit, lookup->file->shared, true);
    visit_types(&visit, lookup->file, false);
    visit.enters_functions = may_want_local(&catalogue->query->images[index], lookup->debug_file);
    for (size_t cursor = 0; (visit.unit = source_lookup_next_unit(lookup, &cursor));) {
        section_load_all(&visit.unit->tree.root.file->sections[SECTION_STR]);
        visit_children(&visit, visit.unit->tree.root, false, 0);
    }
}

void catalogue_read(struct catalogue *catalogue)
{
    const struct layout_query *query = catalogue->query;
    catalogue->notes.fd = -1;
    catalogue->images =
        arena_alloc(&catalogue->arena, query->image_count * sizeof *catalogue->images);
    for (size_t i = 0; i < query->image_count; i++) {
        enum layout_interest interest = query->images[i].interest;
        uint64_t size = interest == INTEREST_NONE ? 0 : open_image(catalogue, i);
        if (size && (interest == INTEREST_MAJOR || size <= MINOR_DWARF_MAX))
            read_image(catalogue, i);
    }
}

bool catalogue_has_read(const struct catalogue *catalogue, size_t image)
{
    return catalogue->images[image].is_read;
}

/* A library with no globals on the heap may still define what the others only declare. */
static void read_the_rest(struct catalogue *catalogue)
{
    catalogue->has_read_the_rest = true;
    uint64_t room = OTHER_DWARF_MAX;
    for (size_t i = 0; i < catalogue->query->image_count; i++) {
        uint64_t size = catalogue->images[i].is_read ? 0 : open_image(catalogue, i);
        if (size && size <= room) {
            room -= size;
            read_image(catalogue, i);
        }
    }
}

/* The compiler's spelling of template arguments is not the demangler's, but a method has both. */
static char *demangle_class(struct dwarf_entry record)
{
    struct dwarf_entry child;
    for (bool more = dwarf_entry_child(&record, &child); more; more = dwarf_entry_next(&child)) {
        const char *symbol = dwarf_tag(&child.die) == DW_TAG_subprogram
                                 ? dwarf_entry_string(&child, DW_AT_linkage_name)
                                 : NULL;
        char *name = symbol ? cplus_demangle_v3(symbol, DMGL_TYPES) : NULL;
        AUTO_FREE char *tail = alloc_format("::%s", record_own_name(child));
        char *end = name && strlen(name) > strlen(tail) ? name + strlen(name) - strlen(tail) : NULL;
        if (end && strcmp(end, tail) == 0) {
            *end = '\0';
            return name;
        }
        free(name);
    }
    return NULL;
}

static const char *full_name_of(struct catalogue *catalogue, struct definition *definition,
                                bool is_class)
{
    if (!definition->full_name && is_class)
        definition->full_name = demangle_class(definition->record);
    if (!definition->full_name) {
        AUTO_BUFFER struct buffer name = {0};
        record_add_full_name(&name, definition->record);
        definition->full_name = arena_string(&catalogue->arena, buffer_text(&name));
    }
    return definition->full_name;
}

static bool look_alike(struct dwarf_entry one, struct dwarf_entry other)
{
    return type_size(one) == type_size(other) && dwarf_entry_number(&one, DW_AT_decl_line, 0) ==
                                                     dwarf_entry_number(&other, DW_AT_decl_line, 0);
}

/* Unrelated types may have one name, in C or in anonymous namespaces. Then none is chosen. */
static struct definition *choose(struct catalogue *catalogue, struct definition *first,
                                 const char *name, const struct layout_query_class *class)
{
    struct definition *chosen = NULL;
    for (struct definition *next = first; next; next = next->next) {
        if ((class && next->image != class->image) ||
            (chosen && look_alike(chosen->record, next->record)) ||
            strcmp(full_name_of(catalogue, next, class), name) != 0)
            continue;
        if (chosen)
            return NULL;
        chosen = next;
    }
    return chosen;
}

bool catalogue_define(struct catalogue *catalogue, struct dwarf_entry *type)
{
    if (!record_is_declaration(*type))
        return true;
    static struct definition none;
    struct definition *chosen = address_table_get(&catalogue->resolved, (uintptr_t)type->die.addr);
    if (!chosen) {
        uint64_t key = record_loose_key(*type);
        if (!address_table_get(&catalogue->definitions, key) && !catalogue->has_read_the_rest &&
            !record_is_library(*type) && *record_own_name(*type) != '_')
            read_the_rest(catalogue);
        AUTO_BUFFER struct buffer name = {0};
        record_add_full_name(&name, *type);
        chosen = choose(catalogue, address_table_get(&catalogue->definitions, key),
                        buffer_text(&name), NULL);
        chosen = chosen ? chosen : &none;
        address_table_put(&catalogue->resolved, (uintptr_t)type->die.addr, chosen);
    }
    if (chosen != &none)
        *type = chosen->record;
    return chosen != &none;
}

static const char *last_component(const char *name)
{
    const char *last = name;
    int depth = 0;
    for (const char *at = name; *at; at++) {
        depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
        if (!depth && at[0] == ':' && at[1] == ':')
            last = at + 2;
    }
    return last;
}

bool catalogue_find_class(struct catalogue *catalogue, const struct layout_query_class *class,
                          struct dwarf_entry *record)
{
    uint64_t key = identifier_key(last_component(class->name));
    struct definition *chosen =
        choose(catalogue, address_table_get(&catalogue->classes, key), class->name, class);
    if (chosen)
        *record = chosen->record;
    return chosen;
}

const struct catalogued_extension *catalogue_extensions(const struct catalogue *catalogue,
                                                        struct dwarf_entry type)
{
    return address_table_get(&catalogue->extensions, record_loose_key(type));
}
