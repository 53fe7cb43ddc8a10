/*
 * The ELF objects in which a program describes its generated code to debuggers, through GDB's JIT
 * interface. Each is copied only while it is in use.
 */
#pragma once

#include <libelf.h>

#include "backtracer/target/process.h"

struct gdb_object {
    struct span file; /* in the target */
    struct span code; /* one of its executable sections */
};

/* The newest first, each once for every section of code. Zeroed, it is empty. */
struct gdb_objects {
    struct gdb_object *all;
    size_t count, capacity;
};

void gdb_objects_read(struct gdb_objects *objects, struct process *process);
void gdb_objects_deinit(struct gdb_objects *objects);

/* NULL if none has code there. */
const struct gdb_object *gdb_objects_find(const struct gdb_objects *objects, uint64_t address);

struct gdb_file {
    void *bytes;
    Elf *elf; /* NULL if it cannot be read */
};

struct gdb_file gdb_file_open(struct process *process, const struct gdb_object *object);
void gdb_file_close(struct gdb_file *file);

/* NULL if there is none. */
Elf_Scn *gdb_file_section(const struct gdb_file *file, const char *name);

/* The symbol of the function that holds `address`, or NULL. It lasts as long as the file. */
const char *gdb_file_function_at(const struct gdb_file *file, uint64_t address);
