/* New descriptors for a process that may have run out of them. All are close-on-exec. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether a full table may be cured by closing some of the program's descriptors. */
void files_allow_eviction(bool allowed);

/* Never blocks on a FIFO and never takes a terminal. A new file has mode 0600. */
int files_open(const char *path, int flags);

int files_socket_pair(int ends[2]);
int files_socket(void);

/* Reads the start of a small file as a string. Returns its length, or -errno. */
long files_read(const char *path, char *text, size_t capacity);
