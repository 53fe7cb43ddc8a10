/* Which frames of a stack are taken for its allocation site. */
#include <string.h>

#include "backtracer/report/heap/allocation_site.h"
#include "backtracer/report/report.h"
#include "tests/unit/unit.h"

enum {
    FRAMES_MAX = 8
};

/* A name that starts with a digit stands for a frame that has none, at that address. */
static void check(const char *const *names, size_t first, size_t call, size_t end)
{
    struct report_image image = {"/srv/app"};
    struct source_call calls[FRAMES_MAX] = {0};
    struct site sites[FRAMES_MAX] = {0};
    struct frame frames[FRAMES_MAX] = {0};
    struct stack stack = {frames};
    for (size_t i = 0; names[i]; i = ++stack.count) {
        bool is_named = !strchr("0123456789", *names[i]);
        calls[i].function = is_named ? names[i] : NULL;
        sites[i] = (struct site){is_named ? i : (uint64_t)*names[i], .image = &image,
                                 .calls = &calls[i], .call_count = 1};
        frames[i].site = &sites[i];
    }
    struct allocation_site found = allocation_site_in(&stack);
    assert_int_equal(found.first, first);
    assert_int_equal(found.call, call);
    assert_int_equal(found.end, end);
}

#define STACK(...) ((const char *const[]){__VA_ARGS__, NULL})

TEST(wrappers_are_known_by_their_own_names)
{
    static const char *const wrappers[] = {"ztrymalloc_usable",
                                           "PyMem_Calloc",
                                           "ngx_palloc",
                                           "palloc0",
                                           "g_strdup",
                                           "pool_alloc.part.0",
                                           "void* Pool<int>::allocate<char>(unsigned long)",
                                           "(anonymous namespace)::Alloc(int)",
                                           "Node::operator new(unsigned long)"};
    static const char *const others[] = {"allocate_session", "Malloc::Stats::add(int)",
                                         "fill<my_alloc>(my_alloc)", "operator>>(In&, int&)",
                                         "odd<"};
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        check(STACK(wrappers[i], "serve", "main"), 0, 1, 2);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        check(STACK(others[i], "serve", "main"), 0, 0, 1);
}

TEST(only_the_outermost_wrapper_is_kept)
{
    check(STACK("1", "zmalloc", "zcalloc", "serve"), 2, 3, 4);
    check(STACK("xmalloc", "std::vector<int>::resize(unsigned long)", "serve"), 2, 2, 3);
    check(STACK("xmalloc", "xstrdup"), 1, 1, 2);
}

TEST(a_function_with_no_name_is_told_apart_by_its_callers)
{
    check(STACK("1", "2", "3", "4"), 0, 0, 3);
    check(STACK("1", "serve", "main"), 0, 0, 2);
    check(STACK("1", "2", "2", "2"), 0, 0, 2);
    check((const char *const[]){NULL}, 0, 0, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrappers_are_known_by_their_own_names),
        cmocka_unit_test(only_the_outermost_wrapper_is_kept),
        cmocka_unit_test(a_function_with_no_name_is_told_apart_by_its_callers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
