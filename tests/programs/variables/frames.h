/* What frames.c and callees.c share. */
#pragma once

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

struct pair {
    long first, second;
};

extern int *volatile nowhere;
extern volatile long sink;

void fault(void);
void forget(int forgotten);
void relay(int relayed);
void choose(int chosen);
void ping(int pinged);
void pong(int ponged);
