#include <bsd/string.h>
#include <signal.h>

#include "backtracer/base/macros.h"
#include "protocol/option_parser.h"
#include "protocol/signal_names.h"
#include "tests/unit/unit.h"

/* The result's text values last until the next call. */
static struct options parse(const char *text)
{
    static char copy[OPTIONS_TEXT_MAX];
    strlcpy(copy, text, sizeof copy);
    struct options options;
    options_parse(&options, copy);
    return options;
}

static bool accepts(const char *key, const char *value)
{
    struct options options;
    options_init(&options);
    return options_apply(&options, &(struct option_item){key, value, option_find(key)});
}

TEST(defaults)
{
    struct options options = parse("");
    assert_int_equal(options.enable, WHEN_YES);
    assert_int_equal(options.signals, SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) |
                                          SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |
                                          SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGTRAP) |
                                          SIGNAL_BIT(SIGSYS));
    assert_int_equal(options.deadline_ms, 5000);
    assert_string_equal(options.output_to, "stderr");
    assert_int_equal(options.format, FORMAT_TEXT);
    assert_int_equal(options.limit, 64);
    assert_int_equal(options.top, 16);
}

TEST(every_option_accepts_its_default_and_its_keywords)
{
    for (const struct option_spec *spec = option_table; spec->key; spec++) {
        assert_ptr_equal(option_find(spec->key), spec);
        assert_true(accepts(spec->key, spec->default_value));
        for (size_t i = 0; i < OPTION_KEYWORDS_MAX && spec->keywords[i]; i++)
            assert_true(accepts(spec->key, spec->keywords[i]));
    }
}

TEST(sizes)
{
    static const char *const spellings[] = {"64M", "64mb", "64 MiB", "64Mi", "65536k", "67108864"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        struct options options;
        assert_true(options_apply(
            &options, &(struct option_item){"", spellings[i], option_find("max-memory")}));
        assert_int_equal(options.max_memory, 64 << 20);
    }
    assert_int_equal(parse("max-memory=1.5g").max_memory, INT64_C(3) << 29);
    assert_int_equal(parse("max-memory=8589934592").max_memory, INT64_C(8) << 30);
    assert_int_equal(parse("max-memory=1g,max-memory=Auto").max_memory, OPTION_AUTO);
    assert_int_equal(parse("max-memory=none").max_memory, OPTION_UNLIMITED);

    static const char *const bad[] = {"", "0", "-1M", "M", "64X", "64MM", "99999999999G"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(accepts("max-memory", bad[i]));
}

TEST(keywords_match_their_enums)
{
    assert_int_equal(parse("enable=tty").enable, WHEN_TTY);
    assert_int_equal(parse("threads=crashed").threads, THREADS_CRASHED);
    assert_int_equal(parse("registers=none").registers, REGISTERS_NONE);
    assert_int_equal(parse("registers=all").registers, REGISTERS_ALL);
    assert_int_equal(parse("images=none").images, IMAGES_NONE);
    assert_int_equal(parse("images=all").images, IMAGES_ALL);
    assert_int_equal(parse("unwind=precise").unwind, UNWIND_PRECISE);
    assert_int_equal(parse("unwind=fast").unwind, UNWIND_FAST);
    assert_int_equal(parse("symbolicate=fast").symbolicate, SYMBOLICATE_FAST);
    assert_int_equal(parse("symbolicate=off").symbolicate, SYMBOLICATE_OFF);
}

TEST(case_spaces_and_empty_items_do_not_matter)
{
    struct options options = parse(",, FORMAT = Json ,\tOutput_To=STDOUT, ,limit= 8\r\n");
    assert_int_equal(options.format, FORMAT_JSON);
    assert_string_equal(options.output_to, "stdout");
    assert_int_equal(options.limit, 8);
}

TEST(paths_keep_their_case_and_undo_escapes)
{
    assert_string_equal(parse("output-to= /Logs/a\\,b c=d\\  ,top=1").output_to, "/Logs/a,b c=d ");
    assert_string_equal(parse("output-to=a\\\\,top=1").output_to, "a\\");
    assert_string_equal(parse("output-to=a\\").output_to, "a\\");
}

TEST(booleans)
{
    const char *yes[] = {"enable=no,enable=yes", "enable=ON", "enable=true", "enable=1"};
    const char *no[] = {"enable=no", "enable=Off", "enable=false", "enable=0"};
    for (size_t i = 0; i < COUNT_OF(yes); i++) {
        assert_true(accepts("enable", strrchr(yes[i], '=') + 1));
        assert_int_equal(parse(yes[i]).enable, WHEN_YES);
        assert_int_equal(parse(no[i]).enable, WHEN_NO);
    }
}

TEST(durations)
{
    assert_int_equal(parse("deadline=500ms").deadline_ms, 500);
    assert_int_equal(parse("deadline=1.25 S").deadline_ms, 1250);
    assert_int_equal(parse("deadline=2m").deadline_ms, 120000);
    assert_int_equal(parse("deadline=None").deadline_ms, OPTION_UNLIMITED);
}

TEST(signal_sets)
{
    assert_int_equal(parse("signals=sigquit + Segv").signals,
                     SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGSEGV));
}

TEST(bad_values_are_refused)
{
    const struct {
        const char *key, *value;
    } items[] = {
        {"formt", "json"},      {"format", NULL},
        {"format", ""},         {"format", "jsonl"},
        {"deadline", "5"},      {"deadline", "0s"},
        {"deadline", "-1s"},    {"deadline", "4000000000m"},
        {"limit", "0"},         {"limit", "8 9"},
        {"top", "none"},        {"top", "99999999999999999999"},
        {"signals", ""},        {"signals", "SEGV+"},
        {"signals", "SEGVBUS"}, {"signals", "KILL"},
        {"signals", "CHLD"},    {"output-to", ""},
    };
    for (size_t i = 0; i < COUNT_OF(items); i++) {
        if (accepts(items[i].key, items[i].value))
            fail_msg("%s=%s was accepted", items[i].key, items[i].value);
    }
}

TEST(a_bad_item_costs_only_its_own_option)
{
    struct options options = parse("limit=8,top=2,colour,limit=many,=,format=json");
    assert_int_equal(options.limit, 64);
    assert_int_equal(options.top, 2);
    assert_int_equal(options.format, FORMAT_JSON);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(defaults),
        cmocka_unit_test(every_option_accepts_its_default_and_its_keywords),
        cmocka_unit_test(sizes),
        cmocka_unit_test(keywords_match_their_enums),
        cmocka_unit_test(case_spaces_and_empty_items_do_not_matter),
        cmocka_unit_test(paths_keep_their_case_and_undo_escapes),
        cmocka_unit_test(booleans),
        cmocka_unit_test(durations),
        cmocka_unit_test(signal_sets),
        cmocka_unit_test(bad_values_are_refused),
        cmocka_unit_test(a_bad_item_costs_only_its_own_option),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
