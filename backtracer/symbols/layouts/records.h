/* Small questions about DWARF's types, all of which must be peeled. */
#pragma once

#include "backtracer/base/buffer.h"
#include "backtracer/symbols/variables/types.h"

uint64_t record_hash_text(uint64_t hash, const char *text);

/* "" if it has none. */
const char *record_own_name(struct dwarf_entry entry);

/* With its namespaces and classes. It suits a variable too. */
void record_add_full_name(struct buffer *into, struct dwarf_entry entry);

bool record_is_declaration(struct dwarf_entry type);
bool record_is_polymorphic(struct dwarf_entry record);
bool record_is_rust(struct dwarf_entry type);

/* Of the C++ or Rust standard library. */
bool record_is_library(struct dwarf_entry record);

/* It ends in an array of no or one element, which may run on. */
bool record_is_flexible(struct dwarf_entry record);

/* The template's first type argument, or the one whose parameter has one of `names`. */
bool record_argument(struct dwarf_entry record, const char *const *names, struct dwarf_entry *type);

/* Equal for one type as two units have it, declared or defined, and for its namesakes. */
uint64_t record_loose_key(struct dwarf_entry type);
