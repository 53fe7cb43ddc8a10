/* The whole stage, on a library whose files, limits and workers fail in many ways. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "backtracer/base/buffer.h"
#include "backtracer/symbols/elf/symbol_table.h"
#include "backtracer/symbols/pool/symbolizer.h"
#include "tests/unit/symbol_workshop.h"

/* `probe` marks an instruction in an inlined call. The units around it get hidden. */
#define SOURCES                                                                                    \
    "echo 'namespace shop { namespace { struct Cart {\n"                                           \
    "__attribute__((always_inline)) inline void total() {\n"                                       \
    "asm volatile(\".globl probe; probe: nop\"); } }; }\n"                                         \
    "void pay(int) {\n"                                                                            \
    "Cart().total(); } }' >shop.cc && "                                                            \
    "for unit in before after; do seq 600 | sed \"s/.*/int ${unit}_&;/\" >$unit.cc; done"
#define BUILD "g++ -O2 -g -shared -fPIC -nostdlib -Wl,--build-id before.cc shop.cc after.cc -o lib "
#define SPLIT_OFF " && objcopy --only-keep-debug lib lib.debug && strip lib"
#define LINK " && objcopy --add-gnu-debuglink=lib.debug lib"
#define BY_ID                                                                                      \
    " && id=$(readelf -n lib | sed -n 's|.*Build ID: \\(..\\)|\\1/|p') && "                        \
    "mkdir -p debug/.build-id/${id%/*} && mv lib.debug debug/.build-id/$id.debug"

#define NAMES "shop::pay(int) ?:0; "
#define LINES "shop::(anonymous namespace)::Cart::total shop.cc:3; shop::pay(int) shop.cc:5; "

static struct symbol_settings settings;
static struct report report;

static void build(const char *commands)
{
    AUTO_FREE char *clear = alloc_format("rm -rf %s/*", workshop);
    shell(clear);
    shell(SOURCES);
    shell(commands);
}

static int reset(__attribute__((unused)) void **state)
{
    static char directories[sizeof workshop + 32];
    snprintf(directories, sizeof directories, "/nonexistent::%s/debug", workshop);
    settings = (struct symbol_settings){SYMBOLICATE_FULL, true, directories,
                                        .memory_budget = UINT64_MAX, .deadline = DEADLINE_NEVER};
    return 0;
}

static struct report_image *add_library(void)
{
    FILE *output = popen("nm -D lib | grep probe", "r");
    char line[64] = "";
    assert_non_null(fgets(line, sizeof line, output));
    pclose(output);

    struct report_image *image =
        report_add_image(&report, arena_format(&report.arena, "%s/lib", workshop));
    image->fd = open("lib", O_RDONLY | O_CLOEXEC);
    struct site *site = report_add_site(&report, image->index, SITE_RETURN);
    site->image = image;
    site->offset = strtoull(line, NULL, 16) + 1;
    return image;
}

/* Runs the stage, and compares the calls, then the codes of the notes, then "incomplete". */
static void assert_outcome(const char *expected)
{
    struct symbolizer *symbolizer = symbolizer_create(&report, &settings);
    symbolizer_wait_for_all(symbolizer);
    symbolizer_destroy(symbolizer);

    AUTO_BUFFER struct buffer text = {0};
    for (size_t i = 0; i < report.site_count; i++) {
        for (size_t j = 0; j < report.sites[i]->call_count; j++) {
            const struct source_call *call = &report.sites[i]->calls[j];
            bool is_here = call->file && strncmp(call->file, workshop, strlen(workshop)) == 0;
            buffer_format(&text, "%s %s:%u; ", call->function ? call->function : "?",
                          is_here ? call->file + sizeof workshop : "?", call->line);
        }
    }
    for (size_t i = 0; i < report.notes.count; i++)
        buffer_format(&text, "%s; ", note_code_names[report.notes.all[i].code]);
    buffer_add(&text, report.notes.incomplete ? "incomplete" : "");
    report_deinit(&report);
    report = (struct report){0};

    assert_string_equal(buffer_text(&text), expected);
    assert_true(waitpid(-1, NULL, WNOHANG) < 0 && errno == ECHILD);
}

static void assert_build_gives(const char *commands, const char *expected)
{
    build(commands);
    add_library();
    assert_outcome(expected);
}

TEST(a_missing_or_damaged_file_leaves_names_and_a_note)
{
    assert_build_gives(BUILD SPLIT_OFF LINK " && rm lib.debug && mkfifo lib.debug",
                       NAMES "debug-file-unreadable; ");
    assert_build_gives(BUILD SPLIT_OFF LINK " && truncate -s 2000 lib.debug",
                       NAMES "debug-file-unreadable; ");
    assert_build_gives(BUILD "&& objcopy --update-section .debug_info=shop.cc lib",
                       NAMES "debug-info-corrupt; ");
    assert_build_gives(BUILD "&& objcopy --update-section .debug_line=shop.cc lib",
                       NAMES "debug-info-corrupt; ");
    assert_build_gives(BUILD "-gsplit-dwarf && rm *.dwo",
                       "shop::pay(int) shop.cc:3; debug-info-missing; ");
}

static struct report_image *add_library_without_fd(const char *build_id)
{
    struct report_image *image = add_library();
    close(take_fd(&image->fd));
    image->build_id = build_id;
    return image;
}

TEST(a_path_counts_only_with_its_build_id)
{
    build(BUILD "-Wl,--build-id=0x12345678");
    add_library_without_fd("12345678");
    assert_outcome(LINES);
    add_library_without_fd("12345679");
    assert_outcome("debug-file-mismatch; ");

    struct report_image *image = add_library_without_fd(NULL);
    AUTO_CLOSE int fd = open("lib", O_RDONLY | O_CLOEXEC);
    CLEANUP(elf_file_close) struct elf_file file;
    assert_null(elf_file_open(&file, fd, "lib"));
    image->loaded_symbols = symbol_table_of(&file, SHT_DYNSYM);
    assert_outcome(NAMES);
}

TEST(settings_choose_the_depth_and_the_names)
{
    settings.demangle = false;
    assert_build_gives(BUILD, "total shop.cc:3; _ZN4shop3payEi shop.cc:5; ");
    settings.depth = SYMBOLICATE_FAST;
    assert_build_gives(BUILD "-fvisibility=hidden" SPLIT_OFF BY_ID, "_ZN4shop3payEi ?:0; ");
    settings.depth = SYMBOLICATE_OFF;
    assert_build_gives(BUILD, "");
}

/* With .debug_addr, which is loaded whole, grown to 8 MiB. */
TEST(memory_is_shared_then_given_whole_then_refused)
{
    build(BUILD "&& truncate -s 8M zeros && objcopy --add-section .debug_addr=zeros lib && "
                "objcopy --compress-debug-sections lib");
    settings.memory_budget = 12 << 20;
    add_library();
    add_library();
    assert_outcome(LINES LINES);

    settings.memory_budget = 6 << 20;
    add_library();
    assert_outcome(NAMES "symbols-memory; incomplete");
}

/* What the next worker, and only that one, is sent at birth. */
static int next_signal;

static void in_parent(void)
{
    next_signal = 0;
}

static void in_worker(void)
{
    if (next_signal)
        raise(next_signal);
}

TEST(a_worker_that_dies_costs_only_its_image)
{
    build(BUILD);
    add_library();
    add_library();
    next_signal = SIGKILL;
    assert_outcome(LINES "symbols-crashed; incomplete");
}

TEST(a_worker_that_hangs_leaves_the_queued_images_their_names)
{
    build(BUILD);
    add_library();
    add_library()->path = "queued";
    cpu_set_t all, one;
    sched_getaffinity(0, sizeof all, &all);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    next_signal = SIGSTOP;
    settings.deadline = deadline_after(monotonic_ns(), 2000);
    assert_outcome(NAMES "symbols-deadline; symbols-deadline; incomplete");
    sched_setaffinity(0, sizeof all, &all);
}

TEST(without_a_worker_there_are_still_names)
{
    build(BUILD);
    struct report_image *image = add_library();
    struct rlimit before;
    getrlimit(RLIMIT_NOFILE, &before);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){image->fd + 1, before.rlim_max});
    assert_outcome(NAMES "symbols-no-worker; incomplete");
    setrlimit(RLIMIT_NOFILE, &before);
}

int main(void)
{
    pthread_atfork(NULL, in_parent, in_worker);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_missing_or_damaged_file_leaves_names_and_a_note, reset),
        cmocka_unit_test_setup(a_path_counts_only_with_its_build_id, reset),
        cmocka_unit_test_setup(settings_choose_the_depth_and_the_names, reset),
        cmocka_unit_test_setup(memory_is_shared_then_given_whole_then_refused, reset),
        cmocka_unit_test_setup(a_worker_that_dies_costs_only_its_image, reset),
        cmocka_unit_test_setup(a_worker_that_hangs_leaves_the_queued_images_their_names, reset),
        cmocka_unit_test_setup(without_a_worker_there_are_still_names, reset),
    };
    return cmocka_run_group_tests(tests, enter_workshop, remove_workshop);
}
