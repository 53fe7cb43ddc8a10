/* The input is every string of a report. Both formats must stay valid UTF-8, and stay text. */
#include <locale.h>
#include <wchar.h>
#include <wctype.h>

#include "backtracer/base/json/tree.h"
#include "backtracer/output/text/text.h"
#include "backtracer/report/json/report_json.h"
#include "protocol/option_parser.h"
#include "tests/fuzz/fuzz.h"

enum {
    UNICODE_MAX = 0x10ffff
};

/* libc's decoder is the second opinion. */
static size_t count_lines(const struct buffer *text, bool is_for_terminal)
{
    size_t lines = 0;
    for (size_t at = 0; at < text->length;) {
        wchar_t character;
        size_t length = mbrtowc(&character, text->bytes + at, text->length - at, &(mbstate_t){0});
        REQUIRE(length >= 1 && length <= 4 && character <= UNICODE_MAX);
        REQUIRE(!is_for_terminal || character == '\n' || !iswcntrl(character));
        lines += character == '\n';
        at += length;
    }
    return lines;
}

/* Returns the number of lines in the text report. */
static size_t render_with(const char *text)
{
    CLEANUP(report_deinit) struct report report = {0};
    report.hostname = report.process_name = report.executable = text;
    report.signal = (struct report_signal){.number = 11, .name = "SIGSEGV"};
    struct site *site = report_add_site(&report, 0x1000, SITE_PC);
    site->image = report_add_image(&report, text);
    site->calls = &(struct source_call){text, text, 1, 1};
    site->call_count = 1;
    struct report_thread *thread = report_add_thread(&report, 1, text);
    thread->crashed = true;
    stack_push(&thread->stack, site, TRUST_CONTEXT);
    notes_add(&report.notes, NOTE_LIMIT, "%s", text);

    struct options options;
    options_init(&options);
    struct view view = view_for(&report, &options, FORMAT_TEXT, -1);
    AUTO_BUFFER struct buffer output = {0};
    json_render(&view, &output);
    REQUIRE(count_lines(&output, false) == 1);
    struct json *tree = json_tree_parse(output.bytes);
    REQUIRE(tree != NULL);
    json_tree_free(tree);

    buffer_truncate(&output, 0);
    text_render_headline(&view, &output);
    text_render_opening(&view, &output);
    text_render_rest(&view, &output);
    return count_lines(&output, true);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static size_t plain_lines;
    if (!plain_lines) {
        REQUIRE(setlocale(LC_CTYPE, "C.UTF-8") != NULL);
        plain_lines = render_with("plain");
    }
    AUTO_FREE char *text = fuzz_text(data, size);
    REQUIRE(render_with(text) <= plain_lines);
    return 0;
}
