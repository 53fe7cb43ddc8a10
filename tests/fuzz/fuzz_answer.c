/* The input is a worker's answer, which arrives in two pieces. */
#include "backtracer/symbols/answer.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(report_deinit) struct report report = {0};
    struct site *sites[] = {report_add_site(&report, 1, SITE_PC),
                            report_add_site(&report, 2, SITE_RETURN)};
    struct answer_recipient recipient = {&report, sites, COUNT_OF(sites)};
    struct answer answer = {.fd = -1};
    buffer_append(&answer.bytes, data, size / 2);
    answer_apply(&answer, &recipient);
    buffer_append(&answer.bytes, data + size / 2, size - size / 2);
    answer_apply(&answer, &recipient);
    buffer_deinit(&answer.bytes);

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
