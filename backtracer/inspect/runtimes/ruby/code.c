#include "backtracer/inspect/runtimes/ruby/code.h"

/*
 * The index (struct succ_index_table) has a bit for each word of code, set where an entry of the
 * line table starts. It answers how many are set up to a position: outright for the first few, and
 * then by blocks, each with a count before it, a count before each of its words, and the bits.
 */
enum {
    DIRECT_POSITIONS = 54,
    DIRECT_PER_WORD = 9,
    DIRECT_BITS = 7,
    BLOCKS_OFFSET = 48,
    BLOCK_POSITIONS = 512,
    BLOCK_SIZE = 80,
    BLOCK_WORD_COUNTS = 8,
    BLOCK_BITS = 16,
    WORD_COUNT_BITS = 9,
    WORD_BITS = 64,
};

static uint64_t bit_field(uint64_t word, uint64_t index, unsigned width)
{
    return word >> index * width & ((1U << width) - 1);
}

static uint64_t rank(const struct ruby *ruby, uint64_t index, uint64_t position)
{
    if (position < DIRECT_POSITIONS)
        return bit_field(ruby_word(ruby, index + position / DIRECT_PER_WORD * RUBY_WORD),
                         position % DIRECT_PER_WORD, DIRECT_BITS);
    position -= DIRECT_POSITIONS;
    uint64_t block = index + BLOCKS_OFFSET + position / BLOCK_POSITIONS * BLOCK_SIZE;
    uint64_t word = position % BLOCK_POSITIONS / WORD_BITS;
    uint64_t count = ruby_half_word(ruby, block);
    if (word)
        count += bit_field(ruby_word(ruby, block + BLOCK_WORD_COUNTS), word - 1, WORD_COUNT_BITS);
    uint64_t bits = ruby_word(ruby, block + BLOCK_BITS + word * RUBY_WORD);
    return count + (uint64_t)__builtin_popcountll(bits << (WORD_BITS - 1 - position % WORD_BITS));
}

uint32_t ruby_code_line(const struct ruby *ruby, const struct ruby_code *code, uint64_t address)
{
    uint64_t position = (address - code->start) / RUBY_WORD;
    if (position >= code->word_count)
        return 0;
    uint64_t entry = code->line_count == 1 ? 1 : rank(ruby, code->line_index, position);
    if (!entry || entry > code->line_count)
        return 0;
    /* eval() can number lines below 1. */
    uint32_t line = ruby_half_word(ruby, code->lines + (entry - 1) * RUBY_LINE_ENTRY_SIZE);
    return line <= INT32_MAX ? line : 0;
}

enum {
    TYPE_RESCUE = 4,
    TYPE_EVAL = 6, /* and `ensure` is between them */
    NESTING_MAX = 64,
};

static const char *label_of(struct ruby *ruby, uint64_t body)
{
    for (int i = 0; ruby->layout->merges_rescue_frames && i < NESTING_MAX; i++) {
        uint32_t type = ruby_half_word(ruby, body + RUBY_BODY_TYPE);
        uint64_t parent = ruby_word(ruby, body + ruby->layout->body_parent);
        if (type < TYPE_RESCUE || type > TYPE_EVAL ||
            (ruby_flags(ruby, parent) & RUBY_IMEMO_MASK) != RUBY_IMEMO_ISEQ)
            break;
        body = ruby_word(ruby, parent + RUBY_ISEQ_BODY);
    }
    return ruby_string(ruby, ruby_word(ruby, body + RUBY_BODY_LABEL));
}

const struct ruby_code *ruby_code_at(struct ruby *ruby, uint64_t iseq)
{
    struct ruby_code *code = address_table_get(&ruby->code, iseq);
    if (code || (ruby_flags(ruby, iseq) & RUBY_IMEMO_MASK) != RUBY_IMEMO_ISEQ)
        return code;
    uint64_t body = ruby_word(ruby, iseq + RUBY_ISEQ_BODY);
    const char *label = label_of(ruby, body);
    if (!label)
        return NULL;
    /* It is a pair if the real path is another. */
    uint64_t path = ruby_word(ruby, body + RUBY_BODY_PATH);
    uint64_t given_path = ruby_array_item(ruby, path, 0);
    uint64_t lines = body + ruby->layout->body_lines;
    code = arena_alloc(ruby->arena, sizeof *code);
    *code = (struct ruby_code){label,
                               ruby_string(ruby, given_path ? given_path : path),
                               ruby_word(ruby, body + RUBY_BODY_CODE),
                               ruby_half_word(ruby, body + RUBY_BODY_CODE_WORDS),
                               ruby_word(ruby, lines),
                               ruby_half_word(ruby, lines + RUBY_LINES_COUNT),
                               ruby_word(ruby, lines + RUBY_LINES_INDEX)};
    address_table_put(&ruby->code, iseq, code);
    if (!ruby->instruction)
        ruby->instruction = ruby_word(ruby, code->start);
    return code;
}
