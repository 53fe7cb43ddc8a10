/*
 * Where 64-bit CRuby keeps things, as byte offsets. From 3.3 on it installs no header that has
 * them: print-layout.sh asks a build with debug information.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The same in every version that we know. */
enum {
    RUBY_WORD = 8,

    RUBY_EC_STACK = 0, /* rb_execution_context_t: one for each fiber */
    RUBY_EC_STACK_WORDS = 8,
    RUBY_EC_FRAME = 16,
    RUBY_EC_TAG = 24,
    RUBY_EC_FIBER = 40,
    RUBY_EC_THREAD = 48,

    RUBY_TAG_RESULT = 8, /* struct rb_vm_tag. The link to the previous one follows the buffer */
    RUBY_TAG_JUMP_BUFFER = 16,

    RUBY_FRAME_PC = 0, /* rb_control_frame_t */
    RUBY_FRAME_ISEQ = 16,
    RUBY_FRAME_EP = 32,
    RUBY_EP_METHOD_BELOW = 16,

    RUBY_METHOD_DEFINITION = 16,
    RUBY_DEFINITION_ID = 32,

    RUBY_ISEQ_BODY = 16,
    RUBY_BODY_TYPE = 0,
    RUBY_BODY_CODE_WORDS = 4,
    RUBY_BODY_CODE = 8,
    RUBY_BODY_PATH = 64,
    RUBY_BODY_LABEL = 80,
    RUBY_LINES_COUNT = 16, /* from the body's `insns_info` */
    RUBY_LINES_INDEX = 24,
    RUBY_LINE_ENTRY_SIZE = 12,

    RUBY_LENGTH = 16, /* of a string or an array that is not embedded */
    RUBY_STRING_BYTES = 24,
    RUBY_ARRAY_EMBEDDED = 16,
    RUBY_ARRAY_ITEMS = 32,
    RUBY_SYMBOLS_NAMES = 16, /* rb_symbols_t */
};

/* In an object's first word. */
enum {
    RUBY_TYPE_MASK = 0x1f,
    RUBY_STRING = 0x05,
    RUBY_ARRAY = 0x07,
    RUBY_IMEMO_MASK = 0xf01f,
    RUBY_IMEMO_METHOD = 0x601a,
    RUBY_IMEMO_ISEQ = 0x701a,
    RUBY_STRING_IS_APART = 0x2000,
    RUBY_ARRAY_IS_EMBEDDED = 0x2000,
};

/* In the word that a frame's `ep` points to. */
enum {
    RUBY_MAGIC_MASK = 0x7fff0001,
    RUBY_MAGIC_METHOD = 0x11110001,
    RUBY_MAGIC_BLOCK = 0x22220001,
    RUBY_MAGIC_CLASS = 0x33330001,
    RUBY_MAGIC_TOP = 0x44440001,
    RUBY_MAGIC_C_METHOD = 0x55550001,
    RUBY_MAGIC_C_BLOCK = 0x66660001,
    RUBY_MAGIC_EVAL = 0x77770001,
    RUBY_MAGIC_RESCUE = 0x78880001,
    RUBY_MAGIC_DUMMY = 0x79990001,
    RUBY_FLAG_FINISH = 0x20,
};

struct ruby_layout {
    const char *version; /* how `ruby_version` starts */
    uint32_t frame_size, body_lines, body_parent, thread_ec;
    uint32_t thread_name; /* the least: a patch release or a wider mutex adds a word or two */
    uint32_t last_operator_id, nil, undefined;
    bool has_length_in_flags;  /* an embedded string does */
    bool merges_rescue_frames; /* with their method's; they and eval() take its label too */
    bool hides_internal_files; /* a built-in method written in Ruby is at its caller's line */
};

/* NULL for a version that we do not know. */
const struct ruby_layout *ruby_layout_for(const char *version);
