/*
 * Clues on the crashed thread's stack: the functions that are on it, and the values that their
 * frames still hold. Only the frames nearest to the signal count, since the machinery of an abort
 * is never far from it. A number is that of a machine frame.
 */
#pragma once

#include "backtracer/inspect/cause/evidence.h"

enum {
    MESSAGE_MAX = 4096,
    FRAME_WORDS_MAX = 512,
};

/*
 * The innermost call of any of `names`, which ends with NULL. They match whole, mangled or not. A
 * C++ function is written "std::terminate()", whatever its parameters.
 */
const struct frame *clues_find_call(const struct evidence *evidence, const char *const *names);
#define FIND_CALL(evidence, ...) clues_find_call(evidence, (const char *const[]){__VA_ARGS__, NULL})

/* The number after the last that counts. */
size_t clues_end(const struct evidence *evidence);

/* The function that has the frame, not those inlined there. NULL if it has no name. */
const char *clues_function(const struct evidence *evidence, size_t number);

/* An address inside the instruction that the frame is at, and its image. 0 past the stack's end. */
uint64_t clues_instruction(const struct evidence *evidence, size_t number);
const struct image *clues_image(const struct evidence *evidence, size_t number);

/* 0 if it is not known. */
uint64_t clues_stack_pointer(const struct evidence *evidence, size_t number);

struct frame_words {
    uint64_t at[FRAME_WORDS_MAX];
    size_t count;
};

/* Each appends what fits: the registers that calls preserve, or the stack from its pointer up. */
void clues_add_registers(const struct evidence *evidence, size_t number, struct frame_words *words);
void clues_add_stack(const struct evidence *evidence, size_t number, struct frame_words *words);

bool frame_words_contain(const struct frame_words *words, uint64_t value);

/* Whether `address` is in a part of an image that cannot be written, and so holds no data. */
bool clues_is_constant(const struct evidence *evidence, uint64_t address);

/* Copies into the report's arena. NULL if it cannot be read. The second stops at a NUL as well. */
const char *clues_string(const struct evidence *evidence, uint64_t address);
const char *clues_text(const struct evidence *evidence, uint64_t address, uint64_t length);

/* The first line, cut to fit in a summary. */
const char *clues_gist(const struct evidence *evidence, const char *text);
