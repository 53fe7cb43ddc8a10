/*
 * Some code looks its functions up in libc, and so gets past a preload: a plugin that is opened
 * with RTLD_DEEPBIND or dlmopen(), and the JVM's libjsig. All of these are glibc's.
 */
#pragma once

#include <stdbool.h>

/*
 * From now on a lookup of `name` in libc gives `replacement`. False if it would not have given
 * `original`, or if libc's symbol table cannot be written.
 */
bool binding_redirect(const char *name, const void *original, const void *replacement);
