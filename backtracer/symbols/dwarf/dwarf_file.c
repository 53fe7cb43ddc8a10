#include "backtracer/symbols/dwarf/dwarf_file.h"

#include <dwarf.h>
#include <errno.h>
#include <stdio.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/guard.h"
#include "backtracer/symbols/elf/section_prefetch.h"

static const char *const section_names[SECTION_COUNT] = {
    [SECTION_INFO] = "info", [SECTION_ABBREV] = "abbrev",     [SECTION_STR] = "str",
    [SECTION_LINE] = "line", [SECTION_LINE_STR] = "line_str", [SECTION_STR_OFFSETS] = "str_offsets",
    [SECTION_ADDR] = "addr", [SECTION_RANGES] = "ranges",     [SECTION_RNGLISTS] = "rnglists",
    [SECTION_LOC] = "loc",   [SECTION_LOCLISTS] = "loclists", [SECTION_TYPES] = "types",
};

enum {
    NAME_SIZE = 32,
    ORIGINS_MAX = 16,
    FAR_DISTANCE = 256 << 10, /* to inflate this much takes several times as long as a new thread */
    VIEW_NAMES = 1,           /* section indices in the view */
    VIEW_FIRST = 2
};

struct view_image {
    Elf64_Ehdr header;
    Elf64_Shdr sections[VIEW_FIRST + SECTION_COUNT];
    char names[VIEW_FIRST + SECTION_COUNT][NAME_SIZE];
    struct dwarf_file *file; /* the way back from a DIE */
};

/* Each section holds one byte for now. */
static struct view_image *create_view_image(void)
{
    struct view_image *image = alloc_zeroed(1, sizeof *image);
    image->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof image->header,
        .e_shoff = offsetof(struct view_image, sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = COUNT_OF(image->sections),
        .e_shstrndx = VIEW_NAMES,
    };
    image->sections[VIEW_NAMES] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                               .sh_offset = offsetof(struct view_image, names),
                                               .sh_size = sizeof image->names};
    for (size_t i = VIEW_FIRST; i < COUNT_OF(image->sections); i++) {
        snprintf(image->names[i], NAME_SIZE, ".debug_%s", section_names[i - VIEW_FIRST]);
        image->sections[i] =
            (Elf64_Shdr){.sh_name = i * NAME_SIZE, .sh_type = SHT_PROGBITS, .sh_size = 1};
    }
    return image;
}

static Elf *create_view(struct dwarf_file *file)
{
    struct view_image *image = create_view_image();
    image->file = file;
    Elf *view = alloc_check(elf_memory((char *)image, sizeof *image));
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        /* Which of the two descriptors libdw reads depends on its release. */
        Elf_Scn *section = elf_getscn(view, VIEW_FIRST + i);
        Elf_Data *cooked = alloc_check(elf_getdata(section, NULL));
        Elf_Data *raw = alloc_check(elf_rawdata(section, NULL));
        cooked->d_buf = raw->d_buf = file->sections[i].bytes;
        cooked->d_size = raw->d_size = file->sections[i].size;
    }
    return view;
}

struct dwarf_file *dwarf_file_create(void)
{
    struct dwarf_file *file = alloc_zeroed(1, sizeof *file);
    file->map.info = &file->sections[SECTION_INFO];
    file->map.abbreviations = &file->sections[SECTION_ABBREV];
    return file;
}

struct dwarf_file *dwarf_file_open(const struct elf_file *elf, const char *suffix)
{
    struct dwarf_file *file = dwarf_file_create();
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        char name[NAME_SIZE];
        snprintf(name, sizeof name, "%s%s", section_names[i], suffix);
        file->sections[i] = section_open(elf, name);
    }
    return file;
}

bool dwarf_file_is_corrupt(const struct dwarf_file *file)
{
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        if (file->sections[i].is_corrupt)
            return true;
    }
    return file->map.is_corrupt || (file->shared && dwarf_file_is_corrupt(file->shared));
}

static __attribute__((noreturn)) void on_libdw_out_of_memory(void)
{
    guard_abandon(GUARD_OUT_OF_MEMORY);
}

/* An outdated handle is left open, since DIEs point into it. */
static Dwarf *current_handle(struct dwarf_file *file)
{
    if (file->handle && !file->map.needs_new_handle)
        return file->handle;
    if (!file->view) {
        for (size_t i = SECTION_LINE_STR; i < SECTION_COUNT; i++)
            section_load_all(&file->sections[i]);
        file->view = create_view(file);
    }
    file->handle = alloc_check(dwarf_begin_elf(file->view, DWARF_C_READ, NULL));
    file->map.needs_new_handle = false;
    dwarf_new_oom_handler(file->handle, on_libdw_out_of_memory);
    return file->handle;
}

bool dwarf_file_entry(struct dwarf_file *file, enum dwarf_section section, uint64_t offset,
                      struct dwarf_entry *entry)
{
    entry->file = file;
    errno = 0;
    if ((section == SECTION_TYPES ? dwarf_offdie_types : dwarf_offdie)(current_handle(file), offset,
                                                                       &entry->die))
        return true;
    if (errno == ENOMEM)
        guard_abandon(GUARD_OUT_OF_MEMORY);
    return false;
}

bool dwarf_file_root(struct dwarf_file *file, struct unit *unit, enum unit_visibility visibility,
                     struct dwarf_entry *root)
{
    Dwarf_Off next;
    size_t header_size;
    return unit_map_show(&file->map, unit, visibility) &&
           dwarf_nextcu(current_handle(file), unit->offset, &next, &header_size, NULL, NULL,
                        NULL) == 0 &&
           dwarf_file_entry(file, SECTION_INFO, unit->offset + header_size, root) &&
           dwarf_tag(&root->die) != DW_TAG_invalid;
}

struct approach {
    struct unit_map *map;
    uint64_t offset;
};

static uint64_t mapped_size(const struct unit_map *map)
{
    return map->count ? map->units[map->count - 1].offset + map->units[map->count - 1].size : 0;
}

static void map_units(void *argument)
{
    const struct approach *approach = argument;
    struct unit_map *map = approach->map;
    while (mapped_size(map) <= approach->offset && unit_map_reach(map, map->count))
        continue;
}

void dwarf_file_approach(struct dwarf_file *file, uint64_t offset)
{
    const struct section *info = &file->sections[SECTION_INFO];
    if (!section_is_compressed(info) || offset >= info->size ||
        offset < mapped_size(&file->map) + FAR_DISTANCE)
        return;
    /* A linker keeps one order in all sections, so the unit's tables lie about as far in. */
    struct section *abbreviations = &file->sections[SECTION_ABBREV];
    struct section *lines = &file->sections[SECTION_LINE];
    const struct section_prefetch parts[SECTION_PREFETCH_MAX] = {
        {abbreviations, abbreviations->size * offset / info->size},
        {lines, lines->size * offset / info->size},
    };
    section_prefetch_during(parts, map_units, &(struct approach){&file->map, offset});
}

size_t dwarf_file_pending_count(const struct dwarf_file *file)
{
    return file->pending_entries.count + file->sections[SECTION_STR].pending_strings.count +
           (file->shared ? dwarf_file_pending_count(file->shared) : 0);
}

static void load_pending_entries(struct dwarf_file *file)
{
    struct offset_list *pending = &file->pending_entries;
    offset_list_sort(pending);
    for (size_t i = 0; i < pending->count; i++) {
        struct unit *unit;
        while (!(unit = unit_map_find(&file->map, pending->offsets[i])) &&
               unit_map_reach(&file->map, file->map.count))
            continue;
        if (unit)
            unit_map_show(&file->map, unit, UNIT_WHOLE);
    }
    pending->count = 0;
}

void dwarf_file_load_pending(struct dwarf_file *file)
{
    /* Strings wait until no entry is missing: new entries bring new strings, and a second pass. */
    bool lacks_entries =
        file->pending_entries.count || (file->shared && file->shared->pending_entries.count);
    for (; file; file = file->shared) {
        if (lacks_entries)
            load_pending_entries(file);
        else
            section_load_pending_strings(&file->sections[SECTION_STR]);
    }
}

uint64_t dwarf_entry_number(struct dwarf_entry *entry, unsigned attribute, uint64_t fallback)
{
    Dwarf_Attribute value;
    Dwarf_Word number;
    bool is_read = dwarf_formudata(dwarf_attr(&entry->die, attribute, &value), &number) == 0;
    return is_read ? number : fallback;
}

bool dwarf_entry_lines(struct dwarf_entry *root, struct line_table *lines)
{
    struct section *all = root->file->sections;
    struct line_sections sections = {&all[SECTION_LINE], &all[SECTION_LINE_STR], &all[SECTION_STR]};
    return line_table_init(lines, sections, dwarf_entry_number(root, DW_AT_stmt_list, UINT32_MAX));
}

static struct reader bytes_of(const struct dwarf_entry *entry, const Dwarf_Attribute *value)
{
    const struct section *info = &entry->file->sections[SECTION_INFO];
    struct reader bytes = reader_over(info->bytes, info->size);
    reader_take(&bytes, value->valp - info->bytes);
    return bytes;
}

/* For the forms that hold an offset which libdw would follow at once. UINT64_MAX if it is cut. */
static uint64_t read_offset(const struct dwarf_entry *entry, const Dwarf_Attribute *value)
{
    Dwarf_Die root;
    Dwarf_Half version = 0;
    uint8_t address_size = 0, size = 0;
    dwarf_cu_die(value->cu, &root, &version, NULL, &address_size, &size, NULL, NULL);
    if (value->form == DW_FORM_ref_addr && version == 2)
        size = address_size;
    else if (value->form == DW_FORM_ref_sup4 || value->form == DW_FORM_ref_sup8)
        size = value->form == DW_FORM_ref_sup4 ? 4 : 8;

    struct reader bytes = bytes_of(entry, value);
    uint64_t offset = reader_number(&bytes, size);
    return bytes.failed ? UINT64_MAX : offset;
}

uint64_t dwarf_entry_offset(struct dwarf_entry *entry, unsigned attribute, uint64_t fallback)
{
    Dwarf_Attribute value;
    if (!dwarf_attr(&entry->die, attribute, &value))
        return fallback;
    if (value.form == DW_FORM_loclistx) {
        struct reader bytes = bytes_of(entry, &value);
        return reader_uleb128(&bytes);
    }
    bool is_offset = value.form == DW_FORM_sec_offset || value.form == DW_FORM_data4 ||
                     value.form == DW_FORM_data8;
    return is_offset ? read_offset(entry, &value) : fallback;
}

/* All before the list is kept too, so that the section is never inflated twice. */
static void load_range_list(Dwarf_Die *die)
{
    const struct view_image *image =
        (const void *)elf_rawfile(dwarf_getelf(dwarf_cu_getdwarf(die->cu)), NULL);
    struct dwarf_file *file = image->file;
    struct section *lists = &file->sections[SECTION_RNGLISTS];
    if (!section_is_compressed(lists) || file->range_lists_end == lists->size ||
        !dwarf_hasattr(die, DW_AT_ranges))
        return;
    Dwarf_Attribute value;
    bool is_offset = dwarf_attr(die, DW_AT_ranges, &value) && value.form == DW_FORM_sec_offset;
    uint64_t offset =
        is_offset ? read_offset(&(struct dwarf_entry){file, *die}, &value) : UINT64_MAX;
    while (file->range_lists_end <= offset && file->range_lists_end < lists->size)
        section_load_part(lists, &file->range_lists_end);
}

ptrdiff_t dwarf_file_ranges(Dwarf_Die *die, ptrdiff_t cursor, Dwarf_Addr *base, Dwarf_Addr *start,
                            Dwarf_Addr *end)
{
    if (cursor == 0)
        load_range_list(die);
    return dwarf_ranges(die, cursor, base, start, end);
}

const char *dwarf_entry_string(struct dwarf_entry *entry, unsigned attribute)
{
    Dwarf_Attribute value;
    if (!dwarf_attr(&entry->die, attribute, &value))
        return NULL;
    struct dwarf_file *file = entry->file;
    if (value.form == DW_FORM_GNU_strp_alt || value.form == DW_FORM_strp_sup) {
        return file->shared ? section_string(&file->shared->sections[SECTION_STR],
                                             read_offset(entry, &value))
                            : NULL;
    }

    /* libdw works out where the string is without reading it. */
    const char *string = dwarf_formstring(&value);
    for (size_t i = 0; string && i < SECTION_COUNT; i++) {
        uintptr_t offset = (uintptr_t)string - (uintptr_t)file->sections[i].bytes;
        if (offset < file->sections[i].size)
            return section_string(&file->sections[i], offset);
    }
    return NULL;
}

static bool entry_in_any_unit(struct dwarf_file *file, uint64_t offset, struct dwarf_entry *entry)
{
    if (!file || offset >= file->sections[SECTION_INFO].size)
        return false;
    const struct unit *unit = unit_map_find(&file->map, offset);
    if (unit && unit->visibility == UNIT_WHOLE)
        return dwarf_file_entry(file, SECTION_INFO, offset, entry);
    if (!file->map.is_corrupt)
        offset_list_add(&file->pending_entries, offset);
    return false;
}

bool dwarf_entry_in_file(struct dwarf_entry *neighbour, uint64_t offset, struct dwarf_entry *entry)
{
    return entry_in_any_unit(neighbour->file, offset, entry);
}

bool dwarf_entry_in_unit(struct dwarf_entry *neighbour, uint64_t offset, struct dwarf_entry *entry)
{
    uint64_t start = dwarf_dieoffset(&neighbour->die) - dwarf_cuoffset(&neighbour->die);
    return dwarf_entry_in_file(neighbour, start + offset, entry);
}

bool dwarf_entry_follow(struct dwarf_entry *entry, unsigned attribute, struct dwarf_entry *target)
{
    Dwarf_Attribute value;
    if (!dwarf_attr(&entry->die, attribute, &value))
        return false;
    switch (value.form) {
    case DW_FORM_ref_addr:
        return entry_in_any_unit(entry->file, read_offset(entry, &value), target);
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
        return entry_in_any_unit(entry->file->shared, read_offset(entry, &value), target);
    case DW_FORM_ref_sig8: /* libdw would search every unit, and no function is defined there */
        return false;
    default:
        target->file = entry->file;
        return dwarf_formref_die(&value, &target->die) != NULL;
    }
}

bool dwarf_entry_inherit(struct dwarf_entry *entry, unsigned attribute)
{
    for (int i = 0; i < ORIGINS_MAX; i++) {
        if (dwarf_hasattr(&entry->die, attribute))
            return true;
        struct dwarf_entry instance = *entry;
        if (!dwarf_entry_follow(&instance, DW_AT_abstract_origin, entry) &&
            !dwarf_entry_follow(&instance, DW_AT_specification, entry))
            break;
    }
    return false;
}

const char *dwarf_entry_name(struct dwarf_entry entry)
{
    return dwarf_entry_inherit(&entry, DW_AT_name) ? dwarf_entry_string(&entry, DW_AT_name) : NULL;
}

bool dwarf_entry_child(struct dwarf_entry *parent, struct dwarf_entry *child)
{
    child->file = parent->file;
    return dwarf_child(&parent->die, &child->die) == 0;
}

bool dwarf_entry_next(struct dwarf_entry *sibling)
{
    return dwarf_siblingof(&sibling->die, &sibling->die) == 0;
}
