#include "backtracer/inspect/runtimes/python/python.h"

#include <inttypes.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/inspect/runtimes/python/interpreters.h"

enum {
    RELEASE_CANDIDATE = 0xc0, /* the layout is not fixed before it */
    RELEASE_FINAL = 0xf0,
    FREE_THREADED_AT = 16, /* in the table that opens _PyRuntime */
    OFFSET_MAX = 1 << 20,
};

static const char *const type_exports[PYTHON_TYPE_COUNT] = {
    [PYTHON_CODE] = "PyCode_Type",      [PYTHON_STRING] = "PyUnicode_Type",
    [PYTHON_BYTES] = "PyBytes_Type",    [PYTHON_INTEGER] = "PyLong_Type",
    [PYTHON_DICT] = "PyDict_Type",      [PYTHON_MODULE] = "PyModule_Type",
    [PYTHON_COROUTINE] = "PyCoro_Type", [PYTHON_CONTEXT] = "PyContext_Type",
};

/* As sys.hexversion, or 0. Before 3.11, it is told by a function that each version added. */
static uint64_t find_version(const struct python *python)
{
    static const char *const added[] = {
        [8] = "PyCode_NewWithPosOnlyArgs", [9] = "PyFrame_GetCode", [10] = "Py_NewRef"};
    uint64_t address = script_export(python->reading, "Py_Version");
    if (address)
        return python_word(python, address, 0);
    for (uint64_t minor = COUNT_OF(added) - 1; added[minor]; minor--)
        if (script_export(python->reading, added[minor]))
            return 3 << 24 | minor << 16 | RELEASE_FINAL;
    return 0;
}

static bool take_offset(const struct python *python, int32_t place, int32_t *offset)
{
    uint64_t described = python_word(python, python->runtime, place);
    *offset = (int32_t)described;
    return described && described < OFFSET_MAX;
}

/* The large structures move with the build's options and with patch releases. */
static bool take_described_offsets(struct python *python)
{
    struct python_layout *it = &python->layout;
    return take_offset(python, it->described.interpreters, &it->interpreters) &&
           take_offset(python, it->described.interpreter_next, &it->interpreter_next) &&
           take_offset(python, it->described.interpreter_threads, &it->interpreter_threads) &&
           take_offset(python, it->described.interpreter_modules, &it->interpreter_modules) &&
           take_offset(python, it->described.gil, &it->gil) &&
           /* A thread state has fields that are not described, so it must be as we know it. */
           (int64_t)python_word(python, python->runtime, it->described.thread_frame) ==
               it->thread_frame &&
           (int64_t)python_word(python, python->runtime, it->described.thread_id) == it->thread_id;
}

/* A build with Py_TRACE_REFS, for one, has a larger header on each object. */
static bool objects_fit(const struct python *python)
{
    char name[8];
    uint64_t address = python_word(python, python->types[PYTHON_CODE], python->layout.type_name);
    return page_cache_read_string(python->memory, address, name, sizeof name) &&
           strcmp(name, "code") == 0;
}

static bool choose_layout(struct python *python, uint64_t version)
{
    int32_t minor = (uint8_t)(version >> 16);
    bool free_threaded = minor >= 13 && python_word(python, python->runtime, FREE_THREADED_AT);
    if (version >> 24 != 3 || (uint8_t)version < RELEASE_CANDIDATE)
        return false;
    for (const struct python_layout *layout = python_layouts; layout->minor; layout++) {
        if (layout->minor == minor && layout->free_threaded == free_threaded) {
            python->layout = *layout;
            return objects_fit(python) && (minor < 13 || take_described_offsets(python));
        }
    }
    return false;
}

void python_read(struct script_reading *reading)
{
    struct python python = {reading, reading->inspection->process->memory,
                            .runtime = script_export(reading, "_PyRuntime"),
                            .evaluator = script_export(reading, "_PyEval_EvalFrameDefault")};
    for (size_t i = 0; i < PYTHON_TYPE_COUNT; i++)
        python.types[i] = script_export(reading, type_exports[i]);

    uint64_t version = find_version(&python);
    if (choose_layout(&python, version)) {
        python_read_interpreters(&python);
    } else if (version) {
        AUTO_FREE char *name = alloc_format("this build of Python %" PRIu64 ".%" PRIu64,
                                            version >> 24, version >> 16 & UINT8_MAX);
        script_note_unknown(reading, name);
    } else {
        script_note_unknown(reading, "a Python before 3.8");
    }
}

void python_note_if_old(struct script_reading *reading)
{
    if (!script_export(reading, "_PyRuntime"))
        script_note_unknown(reading, "a Python before 3.7");
}
