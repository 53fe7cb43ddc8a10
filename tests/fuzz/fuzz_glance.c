/* The input is a line of a log. What a glance takes, the parser must take too. */
#include "backtracer/base/json/tree.h"
#include "backtracer/cli/triage/glance.h"
#include "backtracer/cli/triage/moment.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = fuzz_text(data, size);
    moment_parse_since(text, INT64_C(1) << 40);
    CLEANUP(glance_deinit) struct glance glance = {0};
    if (!glance_take(&glance, text, strlen(text)))
        return 0;
    REQUIRE(glance.length <= strlen(text) && glance.shape.length <= glance.length);
    fuzz_touch(glance.labels.fingerprint);
    int64_t moment = moment_parse(glance.labels.timestamp);
    if (moment != MOMENT_UNKNOWN)
        fuzz_touch(moment_timestamp(moment).text);
    text[glance.length] = '\0';
    AUTO_JSON struct json *tree = json_tree_parse(text);
    REQUIRE(tree != NULL);
    return 0;
}
