#include "backtracer/symbols/go/go_lookup.h"

#include "backtracer/symbols/go/loaded_file.h"
#include "backtracer/target/go/table.h"

enum {
    CALLS_MAX = 128
};

/* As in Go's tracebacks. The brackets hold the compiler's shapes, not the program's types. */
static const char *without_shapes(struct arena *arena, const char *name)
{
    const char *open = strchr(name, '[');
    if (!open)
        return arena_string(arena, name);
    const char *close = strlen(name) + 1 < GO_NAME_SIZE ? strrchr(open, ']') : NULL;
    return arena_format(arena, "%.*s[...]%s", (int)(open - name), name, close ? close + 1 : "");
}

static bool look_up(const struct go_table *table, uint64_t pc, size_t index, bool wants_lines,
                    struct results *results)
{
    struct go_function function;
    if (!go_table_function(table, pc, &function))
        return false;
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct source_call calls[CALLS_MAX];
    struct go_call call;
    size_t count = 0;
    for (; wants_lines && pc && count < CALLS_MAX; count++) {
        pc = go_table_call(table, &function, pc, &call);
        calls[count] = (struct source_call){without_shapes(&arena, call.function),
                                            arena_string(&arena, call.file), call.line,
                                            .language = LANGUAGE_GO};
    }
    /* Half a chain of calls would end in the wrong function. */
    if (pc) {
        go_table_name(table, &function, call.function, sizeof call.function);
        calls[0] =
            (struct source_call){without_shapes(&arena, call.function), .language = LANGUAGE_GO};
        count = 1;
    }
    results_add_calls(results, index, calls, count);
    return true;
}

size_t go_lookup_run(const struct elf_file *file, const struct address_list *addresses,
                     bool wants_lines, struct results *results)
{
    /* The table's own section goes by several names, and an external linker may merge it away. */
    if (!elf_file_section(file, ".go.buildinfo") && !elf_file_section(file, ".noptrdata"))
        return 0;
    CLEANUP(loaded_file_close) struct loaded_file loaded = {0};
    struct go_table table;
    if (!loaded_file_open(&loaded, file) || !go_table_find(&table, loaded.memory, &loaded.image))
        return 0;
    size_t found = 0;
    for (size_t i = 0; i < addresses->count; i++)
        found += look_up(&table, addresses->at[i], i, wants_lines, results);
    results_flush(results);
    return found;
}
