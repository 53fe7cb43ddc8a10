/*
 * The DWARF of one file, as libdw sees it: a made-up ELF file whose sections are ours.
 *
 * libdw would inflate every section whole and look for other files by itself. Here it parses
 * only what has been loaded, so strings and references must be read through this module. One that
 * is not loaded yet reads as absent and becomes pending. A caller that sees more become pending
 * has them loaded, all in one pass over the compressed data, and asks again.
 */
#pragma once

#include <elfutils/libdw.h>

#include "backtracer/symbols/dwarf/line_table.h"
#include "backtracer/symbols/dwarf/unit_map.h"

enum dwarf_section {
    SECTION_INFO,
    SECTION_ABBREV,
    SECTION_STR,
    SECTION_LINE,
    SECTION_LOC,
    SECTION_LOCLISTS,
    SECTION_RNGLISTS,
    SECTION_TYPES,
    /* libdw reads those from here on without our knowing where, so they are loaded whole. */
    SECTION_LINE_STR,
    SECTION_STR_OFFSETS,
    SECTION_ADDR,
    SECTION_RANGES,
    SECTION_COUNT
};

struct dwarf_file {
    struct section sections[SECTION_COUNT];
    struct unit_map map;
    struct dwarf_file *shared; /* what dwz moved out, or NULL */
    struct reader landmarks;   /* from a cache entry: see range_table.h */
    struct offset_list pending_entries;
    uint64_t range_lists_end; /* of those that are loaded */
    Elf *view;
    Dwarf *handle;
    /* Each is made when a type is first sought there: see variables/. */
    struct type_units *type_units;
    struct type_index *type_index;
};

/* A DIE stays valid for good, also once its file has a newer handle. */
struct dwarf_entry {
    struct dwarf_file *file;
    Dwarf_Die die;
};

/* One whose sections are empty. They can be set until it is first read. */
struct dwarf_file *dwarf_file_create(void);

/* Opens each section that the file has. `suffix` is "" or ".dwo". */
struct dwarf_file *dwarf_file_open(const struct elf_file *elf, const char *suffix);

bool dwarf_file_is_corrupt(const struct dwarf_file *file);

/* Shows that much of the unit, and gives its root. */
bool dwarf_file_root(struct dwarf_file *file, struct unit *unit, enum unit_visibility visibility,
                     struct dwarf_entry *root);

/* The entry at `offset` in a unit that is shown whole, or in what is loaded of .debug_types. */
bool dwarf_file_entry(struct dwarf_file *file, enum dwarf_section section, uint64_t offset,
                      struct dwarf_entry *entry);

/* By an offset that an expression holds: in the .debug_info of `neighbour`, or in its unit. */
bool dwarf_entry_in_file(struct dwarf_entry *neighbour, uint64_t offset, struct dwarf_entry *entry);
bool dwarf_entry_in_unit(struct dwarf_entry *neighbour, uint64_t offset, struct dwarf_entry *entry);

/* Gets ready for the unit at `offset`, if that lies far beyond those that are mapped. */
void dwarf_file_approach(struct dwarf_file *file, uint64_t offset);

/* These two include the shared file. */
size_t dwarf_file_pending_count(const struct dwarf_file *file);
void dwarf_file_load_pending(struct dwarf_file *file);

/* line_table_init, for the unit with this root. */
bool dwarf_entry_lines(struct dwarf_entry *root, struct line_table *lines);

/* The entry's own attributes: none is inherited. An absent one gives `fallback`, NULL or false. */
uint64_t dwarf_entry_number(struct dwarf_entry *entry, unsigned attribute, uint64_t fallback);
const char *dwarf_entry_string(struct dwarf_entry *entry, unsigned attribute);
bool dwarf_entry_follow(struct dwarf_entry *entry, unsigned attribute, struct dwarf_entry *target);

/* An offset into another section, or the index of one. libdw is not asked to check it. */
uint64_t dwarf_entry_offset(struct dwarf_entry *entry, unsigned attribute, uint64_t fallback);

/* Moves on to what the entry is an instance or the definition of, until one has `attribute`. */
bool dwarf_entry_inherit(struct dwarf_entry *entry, unsigned attribute);

/* Its own or an inherited one, or NULL. */
const char *dwarf_entry_name(struct dwarf_entry entry);

bool dwarf_entry_child(struct dwarf_entry *parent, struct dwarf_entry *child);
bool dwarf_entry_next(struct dwarf_entry *sibling);

/* In place of dwarf_ranges(), which would take a list that is not loaded for an empty one. */
ptrdiff_t dwarf_file_ranges(Dwarf_Die *die, ptrdiff_t cursor, Dwarf_Addr *base, Dwarf_Addr *start,
                            Dwarf_Addr *end);
