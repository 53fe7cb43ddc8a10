/* The input is a log. Each report in it is read back and rendered, as `inquest show` would. */
#include <sys/mman.h>

#include "backtracer/input/log_search.h"
#include "backtracer/output/text/text.h"
#include "backtracer/output/trackers/otlp.h"
#include "backtracer/output/trackers/sentry.h"
#include "backtracer/report/fingerprint.h"
#include "backtracer/report/json/report_json.h"
#include "protocol/option_parser.h"
#include "tests/fuzz/fuzz.h"

static void on_damaged(void *argument, const struct report_origin *origin, const char *problem)
{
    (void)argument;
    REQUIRE(origin->line > 0);
    fuzz_touch(problem);
}

static void on_found(void *argument, const struct report_origin *origin, struct json *tree)
{
    CLEANUP(report_deinit) struct report report = {0};
    const char *problem = report_read(&report, tree);
    if (problem) {
        on_damaged(argument, origin, problem);
        return;
    }
    fingerprint_compute(&report);
    struct options options;
    options_init(&options);
    struct view view = view_for(&report, &options, FORMAT_TEXT, -1);
    AUTO_BUFFER struct buffer output = {0};
    json_render(&view, &output);
    REQUIRE(strchr(output.bytes, '\n') == output.bytes + output.length - 1);
    sentry_render(&view, &output);
    otlp_render(&view, &output);
    text_render(&view, &output);
    REQUIRE(strlen(output.bytes) == output.length && !strchr(output.bytes, '\033'));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    int fd = memfd_create("log", MFD_CLOEXEC);
    REQUIRE(pwrite(fd, data, size, 0) == (ssize_t)size);
    struct report_listener listener = {on_found, on_damaged};
    free(log_search(&(struct log *){NULL}, (struct log_file){fd, "log"}, &listener).problem);
    close(fd);
    return 0;
}
