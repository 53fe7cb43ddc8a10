/* New descriptors for a process that may have run out of them. All are close-on-exec. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/un.h>

/* Whether a full table may be cured by closing some of the program's descriptors. */
void files_allow_eviction(bool allowed);

/* Never blocks on a FIFO and never takes a terminal. A new file has mode 0600. */
int files_open(const char *path, int flags);

int files_socket_pair(int ends[2]);

/* Returns a non-blocking socket, or -errno. */
int files_connect(const struct sockaddr_un *address, size_t path_size);

/* Takes an error in place of a descriptor too. */
void files_close(int fd);

/* Reads the start of a small file as a string. Returns its length, or -errno. */
long files_read(const char *path, char *text, size_t capacity);
