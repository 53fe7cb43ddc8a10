/*
 * The notes of our own in a small core, for what a kernel's core does not say. Their owner's name
 * is CORE_NOTE_OWNER. A reader passes over a type that it does not know.
 *
 * In such a core, a segment with no bytes in the file is all zeros, and memory that was left out
 * has no segment. Segments need not be whole pages, and NT_FILE lacks writable memory that they do.
 */
#pragma once

#include "backtracer/target/threads.h"

#define CORE_NOTE_OWNER "INQUEST"

/* Debuggers take a low number for the kernel's note of that number, whoever its owner is. */
enum core_note_type {
    CORE_NOTE_THREAD_NAMES = 0x494e5101, /* an array of struct core_thread_name */
    CORE_NOTE_SIGNAL,   /* a struct signal_info: the crash's, with the CPU's account */
    CORE_NOTE_MAP,      /* the whole memory map, as the text of /proc/PID/maps */
    CORE_NOTE_HOSTNAME, /* text, with its NUL */
    CORE_NOTE_TIME,     /* an int64_t: the crash's, in nanoseconds since 1970 */
};

struct core_thread_name {
    int32_t tid;
    char name[THREAD_NAME_SIZE];
};
