#include "backtracer/base/text/sanitize.h"
#include "backtracer/output/text/shorten.h"
#include "backtracer/output/text/style.h"
#include "backtracer/output/text/text.h"
#include "protocol/option_parser.h"
#include "tests/unit/unit.h"

TEST(names)
{
    const struct {
        const char *name;
        size_t room;
        const char *shown;
    } cases[] = {
        {"f(std::vector<int>)", 40, "f(std::vector<int>)"},
        {"a::Box<std::vector<std::pair<int, long> > >::get(int)", 34,
         "a::Box<vector<...> >::get(int)"},
        {"Box<unsigned long>::operator<<(long long)", 1, "Box<...>::operator<<(...)"},
        {"Box<unsigned long>::operator->()", 1, "Box<...>::operator->()"},
        {"(anonymous namespace)::run(long long)", 1, "(anonymous namespace)::run(...)"},
        {"<alloc::vec::Vec<T> as core::ops::Drop>::drop", 30, "<Vec<T> as Drop>::drop"},
        {"never<closed(anywhere", 1, "never<closed(anywhere"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer shown = {0};
        shorten_name(&shown, cases[i].name, cases[i].room);
        assert_string_equal(buffer_text(&shown), cases[i].shown);
    }
}

static void check(void (*rewrite)(struct buffer *, const char *), const char *text,
                  const char *expected)
{
    AUTO_BUFFER struct buffer shown = {0};
    rewrite(&shown, text);
    assert_string_equal(buffer_text(&shown), expected);
}

TEST(paths)
{
    check(shorten_path, "./misc/../sysdeps/clone3.S", "sysdeps/clone3.S");
    check(shorten_path, "/a//b/c/../../d.c", "/a/d.c");
    check(shorten_path, "../../a/../b.c", "../../b.c");
    check(shorten_path, "", "");
}

TEST(user_names)
{
    setenv("HOME", "/srv/ada/", true);
    setenv("USER", "ada", true);
    check(sanitize_paths, "open /srv/ada/x and '/srv/ada'", "open ~/x and '~'");
    check(sanitize_paths, "/var/home/grace/x /Users/alan", "/var/home/<user>/x /Users/<user>");
    check(sanitize_paths, "/tmp/build-ada/ada.c", "/tmp/build-<user>/ada.c");
    check(sanitize_paths, "/srv/adapter/x", "/srv/adapter/x");
    setenv("HOME", "/", true);
    check(sanitize_paths, "/usr/lib /", "/usr/lib /");
}

TEST(width_is_in_columns)
{
    assert_int_equal(text_width("\033[0;1mcaf\u00e9 \u4e16\033[0m"), 7);
}

static void render(const struct report *report, struct buffer *text)
{
    struct options options;
    options_init(&options);
    struct view view = view_for(report, &options, FORMAT_TEXT, -1);
    buffer_truncate(text, 0);
    text_render(&view, text);
}

TEST(a_message_is_shown_only_if_the_cause_lacks_it)
{
    struct report report = {.cause = {CAUSE_ABORT, "abort: out of cheese"},
                            .abort_message = "out of cheese",
                            .fingerprint = "9f2c",
                            .fingerprint_basis = BASIS_OFFSETS};
    AUTO_BUFFER struct buffer text = {0};
    render(&report, &text);
    assert_contains(text.bytes, "***\nCause: abort: out of cheese\n"
                                "*** inquest: end of report 9f2c (by offsets), ");
    report.abort_message = "out of cheese\n*** and wine\n";
    render(&report, &text);
    assert_contains(text.bytes, "\nMessage: out of cheese\n         *** and wine\n*** inquest");
}

TEST(registers_show_what_they_point_to)
{
    struct report_register registers[] = {{"rdi", 0x4010, {.is_shown = true}, "name+0x8", "48690a"},
                                          {"rax", 7, {.is_shown = true}}};
    CLEANUP(report_deinit) struct report report = {0};
    *report_add_thread(&report, 1, NULL) =
        (struct report_thread){.crashed = true, .registers = registers, .register_count = 2};
    AUTO_BUFFER struct buffer text = {0};
    render(&report, &text);
    assert_contains(text.bytes, " rax 0000000000000007\n     rdi 0000000000004010  name+0x8\n"
                                "         48 69 0a ");
    assert_contains(text.bytes, " Hi.\n");
}

TEST(a_cycle_of_two_is_folded_and_keeps_its_doubt)
{
    CLEANUP(report_deinit) struct report report = {0};
    struct site *sites[] = {report_add_site(&report, 0x10, SITE_RETURN),
                            report_add_site(&report, 0x20, SITE_RETURN)};
    struct stack *stack = &report_add_thread(&report, 1, NULL)->stack;
    for (size_t i = 0; i < 1001; i++)
        stack_push(stack, sites[i % 2], i == 500 ? TRUST_SCAN : TRUST_CFI);
    AUTO_BUFFER struct buffer text = {0};
    render(&report, &text);
    assert_contains(text.bytes, "... #0 to #1 repeat 499 more times [guess: stack scan]\n  #1000 ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names),
        cmocka_unit_test(paths),
        cmocka_unit_test(user_names),
        cmocka_unit_test(width_is_in_columns),
        cmocka_unit_test(a_message_is_shown_only_if_the_cause_lacks_it),
        cmocka_unit_test(registers_show_what_they_point_to),
        cmocka_unit_test(a_cycle_of_two_is_folded_and_keeps_its_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
