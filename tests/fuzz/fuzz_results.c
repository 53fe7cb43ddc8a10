/* The input is a worker's results, which arrive in two pieces. */
#include "backtracer/symbols/results.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(report_deinit) struct report report = {0};
    struct site *sites[] = {report_add_site(&report, 1, SITE_PC),
                            report_add_site(&report, 2, SITE_RETURN)};
    struct results_recipient recipient = {&report, sites, COUNT_OF(sites)};
    struct results results = {.fd = -1};
    buffer_append(&results.bytes, data, size / 2);
    results_apply(&results, &recipient);
    buffer_append(&results.bytes, data + size / 2, size - size / 2);
    results_apply(&results, &recipient);
    buffer_deinit(&results.bytes);

    REQUIRE(recipient.progress <= PROGRESS_FINISHED);
    for (size_t i = 0; i < COUNT_OF(sites); i++) {
        for (size_t call = 0; call < sites[i]->call_count; call++) {
            fuzz_touch(sites[i]->calls[call].function);
            fuzz_touch(sites[i]->calls[call].file);
        }
    }
    for (size_t i = 0; i < report.notes.count; i++) {
        fuzz_touch(note_code_names[report.notes.all[i].code]);
        fuzz_touch(report.notes.all[i].text);
    }
    return 0;
}
