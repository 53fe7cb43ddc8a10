#include "backtracer/base/buffer.h"
#include "backtracer/report/frame_walk.h"
#include "protocol/options.h"
#include "tests/unit/unit.h"

/* Walks a stack of ten frames, a to j, in which b, c and h are inlined and j has no name. */
static void assert_walk(int64_t limit, int64_t top, const char *expected)
{
    static const struct source_call calls[] = {{"a"}, {"b"}, {"c"}, {"d"}, {"e"},
                                               {"f"}, {"g"}, {"h"}, {"i"}};
    static const size_t call_counts[] = {1, 3, 1, 1, 1, 2, 0};
    struct site sites[COUNT_OF(call_counts)];
    struct stack stack = {0};
    for (size_t i = 0, used = 0; i < COUNT_OF(sites); used += call_counts[i++]) {
        sites[i] = (struct site){.calls = calls + used, .call_count = call_counts[i]};
        stack_push(&stack, &sites[i], TRUST_CFI);
    }
    size_t room = 2;
    assert_false(stack_expand(&stack, &room));
    assert_int_equal(stack.count, 9);
    room = 5;
    assert_true(stack_expand(&stack, &room));
    assert_int_equal(room, 4);
    assert_int_equal(stack.frames[8].index, 5);

    AUTO_BUFFER struct buffer seen = {0};
    struct frame_walk walk;
    frame_walk_init(&walk, &stack, limit, top);
    for (struct shown_frame shown; frame_walk_next(&walk, &shown);) {
        if (shown.omitted)
            buffer_format(&seen, "(%zu) ", shown.omitted);
        else
            buffer_format(&seen, "%zu%s%s ", shown.number,
                          frame_call(shown.frame)->function ? frame_call(shown.frame)->function
                                                            : "?",
                          shown.frame->inlined ? "*" : "");
    }
    assert_string_equal(buffer_text(&seen), expected);
    free(stack.frames);
}

TEST(a_stack_within_the_limit_is_whole)
{
    assert_walk(OPTION_UNLIMITED, 2, "0a 1b* 2c* 3d 4e 5f 6g 7h* 8i 9? ");
    assert_walk(10, 2, "0a 1b* 2c* 3d 4e 5f 6g 7h* 8i 9? ");
}

TEST(the_count_takes_the_place_of_one_frame)
{
    assert_walk(9, 3, "0a 1b* 2c* 3d 4e (2) 7h* 8i 9? ");
    assert_walk(2, 0, "0a (9) ");
}

TEST(the_gap_may_start_and_end_among_inlined_calls)
{
    assert_walk(5, 2, "0a 1b* (6) 8i 9? ");
}

TEST(the_innermost_frame_is_always_kept)
{
    assert_walk(5, 16, "0a 1b* (6) 8i 9? ");
    assert_walk(5, 4, "0a 1b* (6) 8i 9? ");
    assert_walk(1, 16, "0a (9) ");
}

TEST(an_empty_stack)
{
    const struct stack stack = {0};
    struct frame_walk walk;
    frame_walk_init(&walk, &stack, 1, 0);
    assert_false(frame_walk_next(&walk, &(struct shown_frame){0}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stack_within_the_limit_is_whole),
        cmocka_unit_test(the_count_takes_the_place_of_one_frame),
        cmocka_unit_test(the_gap_may_start_and_end_among_inlined_calls),
        cmocka_unit_test(the_innermost_frame_is_always_kept),
        cmocka_unit_test(an_empty_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
