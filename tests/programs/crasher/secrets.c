/* Ways for a value of the program's to reach a report. Each argument is that value, as a number. */
#include <alloca.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/programs/crasher/crasher.h"

enum {
    MIB = 1024 * 1024,
    PAGE_MAX = 64 * 1024
};

#define KEEP_IN_REGISTER(value) __asm__ volatile("" ::"r"(value) : "memory")

static uint64_t number_in(const char *argument)
{
    return strtoull(argument, NULL, 0);
}

OPAQUE static void fault_with_argument(uint64_t value)
{
    *nowhere = 1;
    KEEP_IN_REGISTER(value);
}

/* It is in the register of the first argument. */
STEP(fault_holding)
{
    fault_with_argument(number_in(argument));
}

OPAQUE static void *sleep_holding(void *value)
{
    /* libc's pause may save some registers and use them, so the value is kept in several. */
    void *volatile source = value;
    void *copies[] = {source, source, source, source, source};
    puts("ready");
    for (;;) {
        pause();
        __asm__ volatile("" ::"r"(copies[0]), "r"(copies[1]), "r"(copies[2]), "r"(copies[3]),
                         "r"(copies[4]));
    }
    return NULL;
}

STEP(sleep_with)
{
    sleep_holding((void *)number_in(argument));
}

STEP(with_watchdog)
{
    void *(*start)(const char *, unsigned) = dlsym(RTLD_DEFAULT, "inquest_watchdog_start");
    REQUIRE(start && start("loop", 200));
    proceed(rest);
}

STEP(write_through)
{
    *(volatile char *)number_in(argument) = 1;
}

STEP(call_through)
{
    ((void (*)(void))number_in(argument))();
}

OPAQUE static void overwrite_return_address(uint64_t value)
{
    ((volatile uint64_t *)__builtin_frame_address(0))[1] = value;
    /* A call makes arm64 keep its return address there too. */
    getpid();
}

STEP(return_through)
{
    overwrite_return_address(number_in(argument));
}

STEP(allocate_on_stack)
{
    *(volatile char *)alloca(number_in(argument)) = 1;
    getpid();
}

/* This is the text itself. */
STEP(copy_to_nowhere)
{
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    copy(nowhere, argument, strlen(argument));
}

static void map_at(uint64_t address, int protection)
{
    void *start = (void *)(address - address % PAGE_MAX);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    REQUIRE(mmap(start, PAGE_MAX, protection, flags, -1, 0) == start);
}

STEP(with_page_at)
{
    map_at(number_in(argument), PROT_READ);
    proceed(rest);
}

/* Prints the address that it uses. */
STEP(use_after_munmap)
{
    char *block = mmap(NULL, 64 * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(block != MAP_FAILED);
    char *used = block + 32 * MIB + 8;
    printf("%p\n", (void *)used);
    REQUIRE(munmap(block, 64 * MIB) == 0);
    *(volatile char *)used = 1;
}

/* Grows the heap over that address, and frees the block that is there. */
STEP(with_freed_block_at)
{
    uint64_t address = number_in(argument);
    char *block = NULL;
    REQUIRE((uintptr_t)sbrk(0) < address);
    while ((uintptr_t)block + PAGE_MAX <= address)
        REQUIRE((block = malloc(PAGE_MAX)));
    void *volatile above = malloc(PAGE_MAX);
    REQUIRE(above);
    free(block);
    proceed(rest);
}
