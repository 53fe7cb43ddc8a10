/* Functions that reach a null write by jumps, spread over three files. */
#pragma once

#define APART __attribute__((noinline))

extern int *volatile nowhere;
extern void (*volatile handler)(int);

void write_null(int value);
void relay(int value);
void write_null_by_alias(int value);
void chosen_at_load(int value);
