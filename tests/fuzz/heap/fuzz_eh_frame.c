/* The recorder's own reader of unwind tables. The input is .eh_frame_hdr and what follows it. */
#include "runtime-hook/recorder/stacks/eh_frame.h"
#include "tests/fuzz/fuzz.h"

enum {
    FIRST_ROW = 12,
    ROW_SIZE = 8,
    ROWS_MAX = 8,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uintptr_t depths[] = {0, 5, 40, 70000};
    AUTO_FREE uint8_t *copy = fuzz_copy(data, size);
    struct range tables = {(uintptr_t)copy, size};
    eh_frame_rule(tables, tables.start, UINTPTR_MAX);
    for (size_t row = 0; row < ROWS_MAX && FIRST_ROW + (row + 1) * ROW_SIZE <= size; row++) {
        int32_t function;
        memcpy(&function, data + FIRST_ROW + row * ROW_SIZE, sizeof function);
        for (size_t i = 0; i < COUNT_OF(depths); i++) {
            struct frame_rule rule =
                eh_frame_rule(tables, tables.start, tables.start + function + depths[i]);
            REQUIRE(rule.base <= BASE_SAVED_AT_FP && rule.fp.where <= SAVED_UNKNOWN &&
                    rule.return_address.where <= SAVED_UNKNOWN);
        }
    }
    return 0;
}
