/*
 * Where one minor version of CPython keeps what we read: byte offsets, unless the name says
 * otherwise. What a version lacks is 0. All 64-bit little-endian CPUs have the same.
 */
#pragma once

#include <stdint.h>

struct python_layout {
    int32_t minor, free_threaded;

    int32_t interpreters; /* in _PyRuntime */
    int32_t interpreter_next, interpreter_threads, interpreter_modules;
    int32_t gil; /* in _PyRuntime. From 3.12, a pointer in the interpreter */
    int32_t gil_holder, gil_locked, gil_mutex;
    int32_t thread_next, thread_id, thread_task, thread_data_top, thread_data_limit;
    int32_t thread_frame; /* in 3.11 and 3.12 it points to a cframe */
    int32_t cframe_frame, cframe_previous;

    /* From 3.13, _PyRuntime opens with a table of offsets. These are places in that table. */
    struct {
        int32_t interpreters, interpreter_next, interpreter_threads, interpreter_modules, gil;
        int32_t thread_frame, thread_id;
    } described;

    int32_t frame_previous, frame_code, frame_instruction, frame_owner, frame_is_entry;
    int32_t owned_by_generator, owned_by_evaluator; /* values of the owner */
    int32_t code_name, code_file, code_first_line, code_flags, code_lines;
    int32_t code_instructions, code_first_traceable;
    int32_t frame_copy, code_copies, copies_entries; /* a thread's own copy of the bytecode */
    int32_t coroutine_frame;                         /* a pointer before 3.11 */

    int32_t object_type, object_size, bytes_data, module_dict;
    int32_t type_name, type_size, type_flags, type_dict_offset, type_keys;
    int32_t string_state, kind_shift, compact_shift, ascii_shift, ascii_data, wide_data;
    int32_t dict_keys, dict_values, keys_size, keys_kind, keys_count, keys_indices;
    int32_t values_items, values_valid, managed_dict, managed_dict_flag, inline_values_flag;
};

/* It ends with a zeroed one. */
extern const struct python_layout python_layouts[];
