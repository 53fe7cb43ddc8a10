/*
 * A process and its descendants, apart from the caller and its own. One that has been seen stays a
 * member when it is orphaned. Only processes that are new since the last refresh are read.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct process_tree {
    pid_t root; /* the caller zeroes the rest */
    struct known_process *known;
    size_t count;
};

struct tree_member {
    pid_t pid; /* 0 for none */
    int64_t bytes;
    char name[16];
    bool is_traced;
};

/* There are no members if /proc is missing, or is that of another PID namespace. */
void process_tree_refresh(struct process_tree *tree);

/* Resident memory, mapped files aside. It is much dearer to count a shared page only once. */
int64_t process_tree_memory(const struct process_tree *tree, bool counts_pages_once);

/* The one with the most resident memory, Inquest's own processes aside. */
struct tree_member process_tree_largest(const struct process_tree *tree);
