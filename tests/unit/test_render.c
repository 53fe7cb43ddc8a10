#include <signal.h>

#include "backtracer/base/text/escape.h"
#include "backtracer/output/text/text.h"
#include "backtracer/report/json/report_json.h"
#include "protocol/option_parser.h"
#include "tests/unit/unit.h"

#define AUTO_REPORT CLEANUP(report_deinit)

/* Two threads. The crashed one has an inlined call, and then a guessed frame in no image. */
static void fill(struct report *report)
{
    static const struct source_call calls[] = {{"order_total", "src/order.c", 41, 17},
                                               {"checkout", "src/order.c", 97, 0}};
    *report = (struct report){.pid = 4127, .process_name = "orders"};
    report->signal = (struct report_signal){.number = SIGSEGV,
                                            .name = "SIGSEGV",
                                            .has_address = true,
                                            .address = 0x10,
                                            .verdict.is_shown = true};
    report_add_image(report, "/lib/unmentioned.so");

    struct site *site = report_add_site(report, 0x401a2f, SITE_PC);
    site->image = report_add_image(report, "/bin/orders");
    site->verdict.is_shown = true;
    site->offset = 0x1a2f;
    site->calls = calls;
    site->call_count = COUNT_OF(calls);

    struct report_thread *crashed = report_add_thread(report, 4131, "worker-2");
    crashed->crashed = true;
    stack_push(&crashed->stack, site, TRUST_CONTEXT);
    struct site *guessed = report_add_site(report, 0x7f00, SITE_RETURN);
    guessed->verdict.is_shown = true;
    stack_push(&crashed->stack, guessed, TRUST_SCAN);
    stack_expand(&crashed->stack, &(size_t){1});
    report_add_thread(report, 4127, "orders");
}

static void render(const struct report *report, struct buffer *text, struct buffer *json)
{
    struct options options;
    options_init(&options);
    const struct view view = view_for(report, &options, FORMAT_TEXT, -1);
    text_render_headline(&view, text);
    text_render_opening(&view, text);
    text_render_rest(&view, text);
    json_render(&view, json);
}

TEST(a_report_in_both_formats)
{
    AUTO_REPORT struct report report;
    AUTO_BUFFER struct buffer text = {0}, json = {0};
    fill(&report);
    render(&report, &text, &json);

    assert_contains(text.bytes, "*** inquest: orders (pid 4127) crashed: SIGSEGV in thread 4131 "
                                "\"worker-2\" ***\n");
    assert_contains(text.bytes, "order_total [inlined]");
    assert_contains(text.bytes, "src/order.c:41:17");
    assert_contains(text.bytes, "guess");
    assert_contains(text.bytes, "\n*** inquest: end of report");
    assert_null(strstr(text.bytes, "order.c:97:0"));
    assert_null(strstr(text.bytes, "unmentioned"));

    assert_contains(json.bytes, "\"image\":0,\"offset\":\"0x1a2f\",\"function\":\"order_total\","
                                "\"file\":\"src/order.c\",\"line\":41,\"column\":17,"
                                "\"inlined\":true}");
    assert_contains(json.bytes, "\"line\":97}");
    assert_contains(json.bytes, "{\"address\":\"0x7f00\",\"kind\":\"return\",\"trust\":\"scan\"}");
    assert_contains(json.bytes, "\"images\":[{\"path\":\"/bin/orders\"");
}

TEST(an_empty_report_renders)
{
    AUTO_BUFFER struct buffer text = {0}, json = {0};
    render(&(struct report){0}, &text, &json);
    assert_contains(text.bytes, "\n*** inquest: end of report");
    assert_null(strstr(text.bytes, "(null)"));
    assert_null(strstr(json.bytes, "null"));
}

TEST(no_string_from_the_target_can_forge_a_line)
{
    static const char forged[] = "\nforged\033[2J\xff";
    static const struct source_call call = {forged, forged, 1, 1};
    AUTO_REPORT struct report report;
    AUTO_BUFFER struct buffer text = {0}, json = {0};
    fill(&report);
    report.process_name = report.executable = report.hostname = forged;
    report.threads[0]->name = report.threads[1]->name = report.images[1]->path = forged;
    report.sites[0]->calls = &call;
    report.sites[0]->call_count = 1;
    notes_add(&report.notes, NOTE_LIMIT, "%s", forged);
    render(&report, &text, &json);

    assert_null(strstr(text.bytes, "\nforged"));
    assert_null(strpbrk(text.bytes, "\033\xff"));
    assert_ptr_equal(strpbrk(json.bytes, "\n\033\xff"), json.bytes + json.length - 1);
}

TEST(escapes)
{
    const struct {
        const char *bytes, *shown;
    } cases[] = {
        {"", ""},
        {"caf\u00e9 \u4e16 \U0001f600", "caf\u00e9 \u4e16 \U0001f600"},
        {"a\tb\x7f", "a\\x09b\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},                   /* the one-character CSI */
        {"\xe2\x80\xa8", "\\xe2\\x80\\xa8"},          /* a line separator */
        {"\xc0\xaf", "\\xc0\\xaf"},                   /* overlong */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* a surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* past Unicode */
        {"cut \xe4\xb8", "cut \\xe4\\xb8"},           /* as the kernel cuts a thread's name */
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer shown = {0};
        escape_for_terminal(&shown, cases[i].bytes);
        assert_string_equal(buffer_text(&shown), cases[i].shown);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_report_in_both_formats),
        cmocka_unit_test(an_empty_report_renders),
        cmocka_unit_test(no_string_from_the_target_can_forge_a_line),
        cmocka_unit_test(escapes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
