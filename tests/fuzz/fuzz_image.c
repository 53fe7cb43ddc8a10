/* The input is a loaded program: its headers, its link map and its exported symbols. */
#include "backtracer/symbols/elf/symbol_table.h"
#include "backtracer/target/memory/image_exports.h"
#include "tests/fuzz/fake_target.h"

static void name_from_exports(struct process *process, const struct image *image)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct loaded_symbols exports = {0};
    if (image_exports_copy(image, process->memory, &arena, &(uint64_t){UINT64_MAX}, &exports) !=
        EXPORTS_COPIED)
        return;
    struct address_list addresses = fuzz_addresses();
    struct symbol_match matches[FUZZ_ADDRESS_COUNT] = {0};
    symbol_table_match(&exports, &addresses, matches);
    for (size_t i = 0; i < addresses.count; i++)
        fuzz_touch(matches[i].name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fake_target fake = fake_target_over(data, size);
    CLEANUP(process_deinit) struct process process;
    process_init(&process, &fake.target);
    process_find_all_images(&process);
    for (size_t i = 0; i < process.image_count; i++) {
        REQUIRE(process.images[i]->build_id_size <= BUILD_ID_MAX);
        fuzz_touch(process.images[i]->path);
    }
    if (process.image_count)
        name_from_exports(&process, process.images[0]);
    return 0;
}
