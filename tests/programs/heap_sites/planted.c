/*
 * Leaks and hoards at known lines. It says "ready" and waits for its input to end; with the
 * argument "crash" it crashes instead.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART static __attribute__((noinline, used))
/* Keeps a call from being a tail call, and a block from being optimised away. */
#define USE(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

struct receipt {
    char *text;
    char rest[192];
};

struct branch {
    struct branch *left, *right;
    char name[21];
};

struct ledger {
    char *scratch;
    struct branch *index;
};

struct ledger *ledger;

APART void *xmalloc(size_t size)
{
    void *block = malloc(size);
    if (!block)
        abort();
    return memset(block, 0, size);
}

APART void *checked_alloc(size_t size)
{
    void *block = xmalloc(size);
    USE(block);
    return block;
}

APART void lose_receipt(void)
{
    struct receipt *receipt = checked_alloc(sizeof *receipt); /* @planted_receipt */
    receipt->text = strdup("one coffee");                     /* @planted_text */
    USE(receipt);
}

APART void sell(void)
{
    lose_receipt();
    USE(0);
}

APART void refund(void)
{
    lose_receipt();
    USE(1);
}

/* Every branch has a stack of its own. */
APART struct branch *grow(int depth)
{
    struct branch *branch = xmalloc(sizeof *branch); /* @planted_branch */
    if (depth) {
        branch->left = grow(depth - 1);
        branch->right = grow(depth - 1);
    }
    return branch;
}

static inline __attribute__((always_inline)) void lose_slip(void)
{
    USE(calloc(1, 33)); /* @planted_slip */
}

APART void open_ledger(void)
{
    ledger = xmalloc(sizeof *ledger);   /* @planted_ledger */
    ledger->scratch = calloc(1, 10001); /* @planted_scratch */
    ledger->index = grow(9);
    lose_slip();
    lose_slip();
    for (int i = 0; i < 150; i++) {
        sell();
        refund();
    }
}

/* What dead frames and registers still hold would hide a leak. */
APART void cover_tracks(void)
{
    volatile char frames[32768];
    for (size_t i = 0; i < sizeof frames; i++)
        frames[i] = 0;
}

int main(int count, char **words)
{
    open_ledger();
    cover_tracks();
    if (count > 1 && strcmp(words[1], "crash") == 0)
        return *(volatile int *)0;
    char byte;
    return write(1, "ready\n", 6) < 0 || read(0, &byte, 1) < 0;
}
