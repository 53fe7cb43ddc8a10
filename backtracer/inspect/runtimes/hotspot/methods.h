/* The names and lines of Java methods, as Throwable.getStackTrace() gives them. */
#pragma once

#include "backtracer/base/address_table.h"
#include "backtracer/base/buffer.h"
#include "backtracer/target/hotspot/vm.h"

struct java_method {
    const char *name, *file;
    uint64_t lines; /* its table of them, or 0 */
    uint32_t code_size;
    bool is_hidden; /* the plumbing of lambdas and method handles */
};

struct java_methods {
    const struct hotspot_vm *vm;
    struct arena *arena;
    struct address_table known;
};

/* NULL if there is no method at that address. */
const struct java_method *java_method_at(struct java_methods *methods, uint64_t address);

/* 0 if unknown. */
uint32_t java_method_line(const struct hotspot_vm *vm, const struct java_method *method,
                          uint32_t bytecode);

/* These append UTF-8. False if that is no symbol. */
bool java_add_symbol(struct buffer *text, const struct hotspot_vm *vm, uint64_t symbol);
bool java_add_constant(struct buffer *text, const struct hotspot_vm *vm, uint64_t pool,
                       uint64_t index);
void java_add_utf16(struct buffer *text, const uint16_t *units, size_t count);
