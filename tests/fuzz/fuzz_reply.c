/* The input is a tracker's answer: a line with its status, one of rate limits, and its body. */
#include "backtracer/cli/send/reply.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = fuzz_text(data, size);
    char *rest = text;
    char *end;
    CLEANUP(reply_deinit) struct reply reply = {.failure = "none"};
    reply.status = strtol(strsep(&rest, "\n"), &end, 10);
    reply.has_retry_after = *end;
    reply.retry_after = strtoll(end, NULL, 10);
    buffer_add(&reply.rate_limits, rest ? strsep(&rest, "\n") : "");
    buffer_add(&reply.body, rest ? rest : "");

    CLEANUP(secrets_deinit) struct secrets secrets = {0};
    secrets_add(&secrets, "0123456789abcdef");
    secrets_add(&secrets, "key!");
    for (enum option_format format = FORMAT_SENTRY; format <= FORMAT_OTLP; format++) {
        CLEANUP(judgement_deinit) struct judgement judged = reply_judge(&reply, format, &secrets);
        const char *reason = buffer_text(&judged.reason);
        REQUIRE(judged.pause_ms >= 0 && judged.pause_ms <= PAUSE_MAX_MS);
        REQUIRE(judged.fate == FATE_ACCEPTED ? reply.status / 100 == 2 : *reason);
        REQUIRE(!strstr(reason, "abcdef") && !strstr(reason, "key!") && !strchr(reason, '\n'));
        REQUIRE(strlen(reason) < 1000);
    }
    return 0;
}
