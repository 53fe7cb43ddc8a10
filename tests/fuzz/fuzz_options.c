/* The input is INQUEST. */
#include "backtracer/base/options/option_help.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = fuzz_text(data, size);
    struct options options;
    options_init(&options);
    char *rest = text;
    for (struct option_item item; option_next_item(&rest, &item);) {
        if (options_apply(&options, &item))
            continue;
        AUTO_BUFFER struct buffer problem = {0};
        option_help_problem(&problem, &item);
        REQUIRE(problem.length > 0);
    }
    REQUIRE(options.limit > 0 || options.limit == OPTION_UNLIMITED);
    REQUIRE(options.deadline_ms >= OPTION_UNLIMITED && options.top >= 0);
    fuzz_touch(options.output_to);
    return 0;
}
