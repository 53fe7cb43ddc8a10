/*
 * The standard containers, known by their shape and not by the names of their members.
 *
 * A container is a record of the library's that takes an allocator. If it keeps nodes, it holds
 * that allocator rebound to their type, which no pointer in it need name. Otherwise it keeps arrays
 * of its first argument.
 */
#pragma once

#include "backtracer/symbols/layouts/catalogue.h"

struct container {
    const char *name;
    uint64_t key; /* equal for one container as two units have it */
    bool has_nodes;
    struct dwarf_entry item; /* a node, or else an element */
};

/* NULL if the record, which is the library's, is none. */
const struct container *container_recognise(struct catalogue *catalogue, struct dwarf_entry record);

bool container_is_node(struct dwarf_entry record);

/* Whether `type` is the container's node or a base of that. */
bool container_links_by(struct catalogue *catalogue, const struct container *container,
                        struct dwarf_entry type);

/* Replaces the type of a member of the library's `record`, if it is only bytes for an argument. */
void container_see_through(struct catalogue *catalogue, struct dwarf_entry record,
                           struct dwarf_entry *type);
