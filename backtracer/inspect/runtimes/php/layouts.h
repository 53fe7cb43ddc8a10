/*
 * Where the Zend engine keeps things, in bytes. PHP holds these still within one build ID, since
 * compiled extensions rely on them. print-layout makes a row, and checks the constants.
 */
#pragma once

#include <stdint.h>

/* The same in every version. */
enum {
    PHP_TABLE_BUCKETS = 16,
    PHP_MODULE_VERSION = 88,
    PHP_MODULE_BUILD_ID = 160,
    PHP_STRING_TYPE = 4,
    PHP_STRING_LENGTH = 16,
    PHP_STRING_TEXT = 24,
    PHP_CLASS_NAME = 8,
    PHP_OBJECT_CLASS = 16,
    PHP_FUNCTION_FLAGS = 4,
    PHP_FUNCTION_NAME = 8,
    PHP_FUNCTION_SCOPE = 16,
    PHP_FRAME_OP = 0,
    PHP_FRAME_RETURN_VALUE = 16,
    PHP_FRAME_FUNCTION = 24,
    PHP_FRAME_THIS = 32,
    PHP_FRAME_INFO = 40,
    PHP_FRAME_PREVIOUS = 48,
    PHP_OP_HANDLER = 0,
    PHP_OP_EXTENDED_VALUE = 20,
    PHP_OP_LINE = 24,
    PHP_OP_CODE = 28,
    PHP_OP_SIZE = 32,
};

/* Zend's own constants, with PHP_ before their names. */
enum {
    PHP_IS_STRING = 6,
    PHP_IS_OBJECT = 8,
    PHP_GC_TYPE_MASK = 15,
    PHP_ZEND_INTERNAL_FUNCTION = 1,
    PHP_ZEND_USER_FUNCTION = 2,
    PHP_ZEND_EVAL_CODE = 4,
    PHP_ZEND_ACC_CALL_VIA_TRAMPOLINE = 1 << 18,
    PHP_ZEND_CALL_TOP = 1 << 17,
    PHP_ZEND_CALL_GENERATOR = 1 << 24,
    PHP_ZEND_DO_FCALL = 60,
    PHP_ZEND_INCLUDE_OR_EVAL = 73,
    PHP_ZEND_DO_ICALL = 129,
    PHP_ZEND_DO_UCALL = 130,
    PHP_ZEND_DO_FCALL_BY_NAME = 131,
    PHP_ZEND_YIELD_FROM = 166,
    PHP_ZEND_EVAL = 1,
    PHP_ZEND_INCLUDE = 2,
    PHP_ZEND_INCLUDE_ONCE = 4,
    PHP_ZEND_REQUIRE = 8,
    PHP_ZEND_REQUIRE_ONCE = 16,
};

struct php_layout {
    const char *build_id;
    uint16_t current_frame, exception_op, op_before_exception; /* in executor_globals */
    uint16_t op_count, ops, file;                              /* in a function */
    uint16_t generator_frame, generator_parent;
};

/* NULL for a build that has no row. */
const struct php_layout *php_layout_for(const char *build_id);
