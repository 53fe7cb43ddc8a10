/* An iseq: the compiled code of one method, block or file, with its name and its lines. */
#pragma once

#include "backtracer/inspect/runtimes/ruby/objects.h"

struct ruby_code {
    const char *label, *path;
    uint64_t start, word_count;
    uint64_t lines, line_count, line_index;
};

/* NULL unless `iseq` is one. */
const struct ruby_code *ruby_code_at(struct ruby *ruby, uint64_t iseq);

/* Of the instruction that has a word at `address`. 0 if it is not known. */
uint32_t ruby_code_line(const struct ruby *ruby, const struct ruby_code *code, uint64_t address);
