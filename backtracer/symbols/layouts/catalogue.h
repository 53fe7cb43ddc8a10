/*
 * What one walk over each image's DWARF finds: the wanted variables, where each record is defined,
 * and which records start with which. For a worker only: what it allocates is released by exiting.
 */
#pragma once

#include "backtracer/base/address_table.h"
#include "backtracer/symbols/dwarf/source_lookup.h"
#include "backtracer/symbols/find/image_files.h"
#include "backtracer/symbols/layouts/query.h"
#include "backtracer/symbols/pool/symbolizer.h"

struct catalogued_variable {
    struct layout_subject subject; /* lacks its layout and name */
    struct dwarf_entry entry;
    struct catalogued_variable *next;
};

struct catalogued_extension {
    struct layout_extension extension;
    struct catalogued_extension *next;
};

/* Set the first two members, and zero the rest. */
struct catalogue {
    const struct layout_query *query;
    const struct symbol_settings *settings;

    struct catalogued_image *images;
    struct catalogued_variable *variables;
    struct address_table definitions; /* by the hash of the name, without its scopes */
    struct address_table classes;     /* the same, without template arguments */
    struct address_table extensions;  /* by record_loose_key() of what they start with */
    struct address_table extended;    /* the records whose starts are in those */
    struct address_table resolved;    /* by the address of a declaration */
    bool has_read_the_rest;
    struct results notes; /* dropped: the symbols stage tells of the same files */
    struct arena arena;
};

/* Reads the images that the query has an interest in. */
void catalogue_read(struct catalogue *catalogue);

bool catalogue_has_read(const struct catalogue *catalogue, size_t image);

/* Replaces a record that is only declared. False if it has no definition, or unlike ones. */
bool catalogue_define(struct catalogue *catalogue, struct dwarf_entry *type);

/* The definition of a class that has a vtable. */
bool catalogue_find_class(struct catalogue *catalogue, const struct layout_query_class *class,
                          struct dwarf_entry *record);

const struct catalogued_extension *catalogue_extensions(const struct catalogue *catalogue,
                                                        struct dwarf_entry type);
