/* Each way of crashing leaves variables with known values in a different kind of place. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/programs/variables/frames.h"

#pragma GCC diagnostic ignored "-Wvla"

int *volatile nowhere;
volatile long sink;
static volatile int seven = 7;
static volatile double half = 0.5;
static const char *volatile home = "/home/alice/notes";

static inline __attribute__((always_inline)) void store(volatile int *at, int amount)
{
    volatile int doubled = amount * 2;
    sink = amount;
    *at = doubled;
    sink = amount;
    sink = doubled;
}

APART static void settle(int count, long total, double rate)
{
    static int calls = 40;
    const int fee = -3;
    calls += count;
    store(nowhere, count + 1);
    sink = total + count + (long)rate + calls + fee;
    sink = (long)(rate * half);
}

APART static void pay(int customer)
{
    long balance = customer * 1000L;
    double share = half / 2;
    for (int attempt = seven - 5; attempt < customer; attempt++) {
        volatile short spilled = (short)-attempt;
        settle(attempt, balance, half * 5);
        sink = spilled;
        half = share;
    }
    sink = balance + customer;
}

static void plain(void)
{
    pay(seven * 6);
    sink = 0;
}

static void entry(void)
{
    forget(11);
    sink = 0;
}

static void tail(void)
{
    relay(11);
    sink = 0;
}

static void two_tails(void)
{
    choose(11);
    sink = 0;
}

static void cycle(void)
{
    ping(11);
    sink = 0;
}

APART static void descend(int depth)
{
    volatile int level = depth;
    if (depth)
        descend(depth - 1);
    *nowhere = level;
}

static void recursion(void)
{
    descend(9);
    sink = 0;
}

static void deep(void)
{
    descend(3000);
    sink = 0;
}

APART static void split(struct pair pair)
{
    *nowhere = 0;
    sink = pair.first;
    sink = pair.second;
}

static void pieces(void)
{
    split((struct pair){seven, -seven});
    sink = 0;
}

static inline __attribute__((always_inline)) void peek(const int *pointer)
{
    *nowhere = *pointer;
}

APART static void lend(int lent)
{
    peek(&lent);
    sink = lent;
}

static void implicit(void)
{
    lend(seven * 111);
    sink = 0;
}

APART static void stretch(int length)
{
    static __thread volatile int own;
    volatile int squares[length];
    for (int i = 0; i < length; i++)
        squares[i] = i * i;
    own = 77;
    *nowhere = squares[own % length];
}

static void storage(void)
{
    stretch(seven - 3);
    sink = 0;
}

static void pass_on(int number)
{
    (void)number;
    abort();
}

static void handled(void)
{
    signal(SIGSEGV, pass_on);
    plain();
}

APART static void smash(int victim)
{
    volatile int witness = victim + 1;
    ((void *volatile *)__builtin_frame_address(0))[1] = (void *)8;
    *nowhere = witness;
}

static void smashed(void)
{
    smash(seven);
    sink = 0;
}

APART static void enormous(int unsaved)
{
    volatile unsigned char room[64 << 20];
    room[unsaved] = 1;
    sink = room[0];
}

static void prologue(void)
{
    enormous(seven);
    sink = 0;
}

APART static void open_file(const char *path)
{
    *nowhere = 0;
    puts(path);
}

static void path(void)
{
    open_file(home);
    sink = 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {{"plain", plain},       {"entry", entry},         {"tail", tail},
                {"cycle", cycle},       {"recursion", recursion}, {"pieces", pieces},
                {"implicit", implicit}, {"storage", storage},     {"handled", handled},
                {"smashed", smashed},   {"prologue", prologue},   {"path", path},
                {"deep", deep},         {"fork", two_tails}};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        if (argc == 2 && strcmp(argv[1], ways[i].name) == 0)
            ways[i].run();
    }
    return 2;
}
