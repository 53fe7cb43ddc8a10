/*
 * Some code looks its functions up in libc, and so gets past a preload: a plugin that is opened
 * with RTLD_DEEPBIND or dlmopen(), and the JVM's libjsig. All of these are glibc's.
 */
#pragma once

#include <stdbool.h>

#include "runtime-hook/state/images.h"

/* The table that a dynamic entry points to, or NULL. */
void *binding_table(const struct image *image, int64_t tag);

/* Each version of a name has a symbol. Returns the next after `previous`, which may be NULL. */
Elf64_Sym *binding_find_export(const struct image *image, const char *name,
                               const Elf64_Sym *previous);

/* Writes a word of the image, even one that is read-only. False if that is not allowed. */
bool binding_overwrite(const struct image *image, uint64_t *word, uint64_t value);

/*
 * From now on a lookup of `name` in libc gives `replacement`. False if it would not have given
 * `original`, or if libc's symbol table cannot be written.
 */
bool binding_redirect(const char *name, const void *original, const void *replacement);
