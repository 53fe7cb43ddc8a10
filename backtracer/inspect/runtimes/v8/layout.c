#include "backtracer/inspect/runtimes/v8/layout.h"

#include <elf.h>
#include <stdio.h>

#include "backtracer/arch/arch.h"

static const struct v8_release releases[] = {
    {10, 2, &v8_tables_10, 32, 16, 24, 48, 40, 0, 2, 6, -1, false},  /* Node 18 */
    {11, 3, &v8_tables_11, 32, 16, 24, 48, 56, 40, 2, 6, -1, false}, /* Node 20 */
    {12, 4, &v8_tables_12, 24, 8, 16, 48, 52, 40, 2, 6, 0, false},   /* Node 22 */
    {13, 6, &v8_tables_13, 24, 8, 16, 52, 56, 40, 3, 7, 4, false},   /* Node 24 */
    {14, 6, &v8_tables_14, 24, 8, 16, 52, 56, 40, 3, 7, 4, true},    /* Node 26 */
};

enum {
    ABSENT = -2 /* is no type, not even that of what cannot be read */
};

static int32_t exported(const struct script_reading *reading, const char *name)
{
    uint64_t address = script_export(reading, name);
    int32_t value;
    return address && page_cache_read(reading->inspection->process->memory, address, &value,
                                      sizeof value)
               ? value
               : ABSENT;
}

static bool read_constants(struct v8_layout *layout, const struct script_reading *reading)
{
    const struct {
        int32_t *value;
        const char *names[3]; /* a field's name ends in its C++ type, which changes */
        bool is_optional;
    } constants[] = {
        {&layout->type.function, {"type_JSFunction__JS_FUNCTION_TYPE"}},
        {&layout->type.first_context, {"FirstContextType"}},
        {&layout->type.last_context, {"LastContextType"}},
        {&layout->type.shared, {"type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE"}},
        {&layout->type.shared_wrapper,
         {"type_SharedFunctionInfoWrapper__SHARED_FUNCTION_INFO_WRAPPER_TYPE"},
         true},
        {&layout->type.scope_info, {"type_ScopeInfo__SCOPE_INFO_TYPE"}},
        {&layout->type.script, {"type_Script__SCRIPT_TYPE"}},
        {&layout->type.debug_info, {"type_DebugInfo__DEBUG_INFO_TYPE"}},
        {&layout->type.bytecode, {"type_BytecodeArray__BYTECODE_ARRAY_TYPE"}},
        {&layout->type.interpreter_data, {"type_InterpreterData__INTERPRETER_DATA_TYPE"}},
        {&layout->type.code, {"type_Code__CODE_TYPE"}},
        {&layout->type.instructions, {"type_InstructionStream__INSTRUCTION_STREAM_TYPE"}, true},
        {&layout->type.map, {"type_Map__MAP_TYPE"}},
        {&layout->type.bytes, {"type_ByteArray__BYTE_ARRAY_TYPE"}},
        {&layout->type.trusted_bytes, {"type_TrustedByteArray__TRUSTED_BYTE_ARRAY_TYPE"}, true},
        {&layout->function_shared, {"class_JSFunction__shared__SharedFunctionInfo"}},
        {&layout->shared_name,
         {"class_SharedFunctionInfo__name_or_scope_info__Object",
          "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_",
          "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_"}},
        {&layout->shared_script,
         {"class_SharedFunctionInfo__script_or_debug_info__HeapObject",
          "class_SharedFunctionInfo__script__Tagged_HeapObject_"}},
        {&layout->scope_first_local, {"scopeinfo_idx_first_vars"}},
        {&layout->bytecode_start, {"class_BytecodeArray__data__uintptr_t"}},
        {&layout->code_header_size,
         {"class_Code__instruction_start__uintptr_t"},
         layout->release->code_start != 0},
        {&layout->baseline_kind, {"CodeKindBaseline"}},
    };
    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        int32_t value = ABSENT;
        for (size_t j = 0; j < COUNT_OF(constants[i].names) && constants[i].names[j]; j++) {
            char name[128];
            snprintf(name, sizeof name, "v8dbg_%s", constants[i].names[j]);
            value = value == ABSENT ? exported(reading, name) : value;
        }
        if (value < 0 && !constants[i].is_optional)
            return false;
        *constants[i].value = value;
    }
    return true;
}

bool v8_layout_read(struct v8_layout *layout, struct script_reading *reading)
{
    int32_t major = exported(reading, "_ZN2v88internal7Version6major_E");
    int32_t minor = exported(reading, "_ZN2v88internal7Version6minor_E");
    *layout = (struct v8_layout){0};
    for (size_t i = 0; i < COUNT_OF(releases); i++)
        if (releases[i].major == major && releases[i].minor == minor)
            layout->release = &releases[i];

    const char *obstacle = "";
    if (arch.elf_machine != EM_X86_64)
        obstacle = " on this CPU";
    else if (exported(reading, "v8dbg_TaggedSize") != sizeof(uint64_t))
        obstacle = " with compressed pointers";
    else if (layout->release && read_constants(layout, reading))
        return true;
    char version[80] = "this build of V8";
    if (major >= 0)
        snprintf(version, sizeof version, "V8 %d.%d%s", major, minor, obstacle);
    script_note_unknown(reading, version);
    return false;
}
