/* Crashes of a freed block, and crashes that only look like it. The argument picks one. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../unwinding/opaque.h"

#define STEP static OPAQUE

enum {
    LARGE = 40 << 20 /* a C library gives it back to the kernel */
};

struct customer {
    volatile long id;
};

/* No allocator writes so far into a freed block. */
struct order {
    long number[3];
    struct customer *customer;
    const char *name;
    void (**methods)(struct order *);
};

struct order *volatile neighbour, *volatile remembered;
volatile size_t length;
void (*no_methods[4])(struct order *);

STEP void *place(size_t size)
{
    void *block = calloc(1, size); /* @tracked_allocation */
    printf("block %p %zu\n", block, size);
    fflush(stdout);
    return block;
}

STEP void cancel(void *block)
{
    free(block); /* @tracked_free */
}

STEP void finish(void *block)
{
    free(block); /* @tracked_second_free */
}

STEP struct order *cancelled_order(void)
{
    struct order *order = place(sizeof *order);
    order->methods = no_methods;
    cancel(order);
    return order;
}

STEP void load(void)
{
    struct order *order = cancelled_order();
    order->customer->id = 1;
    remembered = order;
}

STEP void greet(struct customer *customer)
{
    customer->id = 1;
}

STEP void pass(void)
{
    struct order *order = cancelled_order();
    greet(order->customer);
    remembered = order;
}

STEP void measure(void)
{
    struct order *order = cancelled_order();
    length = strlen(order->name);
    remembered = order;
}

STEP void call(void)
{
    struct order *order = cancelled_order();
    order->methods[2](order);
}

STEP void unmapped(void)
{
    volatile char *block = place(LARGE);
    cancel((char *)block);
    block[100000] = 1;
}

/* How musl dies depends on whether the block was the last of its group, so it has company. */
STEP void twice(void)
{
    neighbour = malloc(sizeof *neighbour);
    struct order *order = place(sizeof *order);
    remembered = malloc(sizeof *remembered);
    cancel(order);
#ifndef __GLIBC__
    /* musl's second free follows this word, and would fault by whatever was left in it. */
    ((volatile uintptr_t *)order)[-2] = 0;
#endif
    finish(order);
}

/* The second free is not noticed, and leaves a circle that the next allocations run into. */
STEP void twice_unnoticed(void)
{
    void *volatile spare = malloc(sizeof(struct order));
    volatile uintptr_t *block = place(sizeof(struct order));
    free(spare);
    cancel((void *)block);
    block[1] = 0;
    finish((void *)block);
    for (int i = 0; i < 100000; i++)
        *(volatile uintptr_t *)malloc(sizeof(struct order)) = 0x4141414141414141;
}

STEP void stale_register(void)
{
    struct order *order = cancelled_order();
    neighbour->customer->id = 1;
    remembered = order;
}

STEP void read_before_free(void)
{
    struct order *order = place(sizeof *order);
    struct customer *customer = ((volatile struct order *)order)->customer;
    cancel(order);
    customer->id = 1;
    remembered = order;
}

STEP void cancel_and_greet(struct order *order, struct customer *customer)
{
    cancel(order);
    customer->id = 1;
}

STEP void freed_by_callee(void)
{
    struct order *order = place(sizeof *order);
    cancel_and_greet(order, order->customer);
    remembered = order;
}

STEP void allocated_again(void)
{
    struct order *order = cancelled_order();
    for (int i = 0; i < 100000 && remembered != order; i++)
        remembered = malloc(sizeof *order);
    if (remembered == order)
        order->customer->id = 1;
    remembered = order;
}

STEP void mapped_again(void)
{
    char *block = place(LARGE), *page = block + (1 << 20) - (uintptr_t)block % (1 << 16);
    cancel(block);
    struct order *order =
        mmap(page, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    order->customer->id = 1;
    remembered = order;
}

STEP void unmapped_again(void)
{
    char *block = place(LARGE), *page = block + (1 << 20) - (uintptr_t)block % (1 << 16);
    cancel(block);
    volatile char *own =
        mmap(page, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    munmap((void *)own, 1 << 16);
    own[100] = 1;
}

STEP void poke(volatile char *base, intptr_t index)
{
    base[index] = 1;
}

STEP void wild_index(void)
{
    char *block = place(LARGE);
    cancel(block);
    poke((char *)neighbour, (intptr_t)block + 100000 - (intptr_t)neighbour);
}

STEP void clean_up(int number)
{
    (void)number;
    cancel(remembered);
    abort();
}

STEP void freed_by_handler(void)
{
    signal(SIGSEGV, clean_up);
    struct order *order = remembered = place(sizeof *order);
    order->customer->id = 1;
    remembered = order;
}

STEP void never_allocated(void)
{
    cancelled_order();
    finish((char *)neighbour + 16);
}

#define ROW(name)                                                                                  \
    {                                                                                              \
#name, name                                                                                \
    }

int main(int count, char **words)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } crashes[] = {ROW(load),
                   ROW(pass),
                   ROW(measure),
                   ROW(call),
                   ROW(unmapped),
                   ROW(twice),
                   ROW(twice_unnoticed),
                   ROW(stale_register),
                   ROW(read_before_free),
                   ROW(freed_by_callee),
                   ROW(allocated_again),
                   ROW(mapped_again),
                   ROW(wild_index),
                   ROW(unmapped_again),
                   ROW(freed_by_handler),
                   ROW(never_allocated)};
    neighbour = calloc(1, sizeof *neighbour);
    for (size_t i = 0; count > 1 && i < sizeof crashes / sizeof *crashes; i++) {
        if (strcmp(words[1], crashes[i].name) == 0)
            crashes[i].run();
    }
}
