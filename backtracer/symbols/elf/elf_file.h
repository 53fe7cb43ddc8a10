/*
 * A 64-bit little-endian ELF file, mapped for reading. Once it is open, each of its sections is
 * known to lie inside it.
 */
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "backtracer/symbols/bytes/reader.h"

enum {
    BUILD_ID_SIZE_MAX = 64,
    BUILD_ID_TEXT_SIZE = 2 * BUILD_ID_SIZE_MAX + 1
};

/* A zeroed one is closed, and has no sections. */
struct elf_file {
    Elf *elf;
    char *path; /* NULL for a file in memory */
    dev_t device;
    ino_t inode;
    uint8_t *bytes;
    size_t size;
    char build_id[BUILD_ID_TEXT_SIZE]; /* lower-case hex, or "" */
};

/* These return NULL, or what is wrong with the file. `fd` is not kept. */
const char *elf_file_open(struct elf_file *file, int fd, const char *path);
/* The bytes must outlast the file. Without a `path` they are malloc's, and closing frees them. */
const char *elf_file_open_part(struct elf_file *file, struct reader part, const char *path);
void elf_file_close(struct elf_file *file);

/* These return NULL unless there is such a section and it has contents. */
const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name);
const Elf64_Shdr *elf_file_section_of_type(const struct elf_file *file, uint32_t type);

/* A section as it is stored. NULL, or one without contents, gives no bytes. */
struct reader elf_file_contents(const struct elf_file *file, const Elf64_Shdr *section);

bool elf_file_has_dwarf(const struct elf_file *file);

/* Opens the symbols that .gnu_debugdata holds (MiniDebugInfo). Returns as elf_file_open does. */
const char *elf_file_open_embedded(struct elf_file *file, struct reader packed);

/* Gives "" for an ID that is too long. */
void build_id_format(char text[BUILD_ID_TEXT_SIZE], struct reader id);
