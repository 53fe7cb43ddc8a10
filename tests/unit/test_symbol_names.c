#include <elf.h>

#include "backtracer/symbols/elf/symbol_name.h"
#include "backtracer/symbols/elf/symbol_table.h"
#include "tests/unit/unit.h"

static void assert_shown_as(const char *name, bool demangle, const char *expected)
{
    AUTO_BUFFER struct buffer text = {0};
    symbol_name_format(&text, name, demangle);
    assert_string_equal(buffer_text(&text), expected);
}

TEST(names_are_demangled)
{
    assert_shown_as("_ZN4shop3payEPii", true, "shop::pay(int*, int)");
    assert_shown_as("_ZN4shop4callIiEET_St8functionIFS1_iEE", true,
                    "shop::call<int>(std::function<int (int)>)");
    assert_shown_as("_ZN4shop3pay17h0123456789abcdefE", true, "shop::pay");
    assert_shown_as("_RNvCs1234_4shop3pay", true, "shop::pay");
    assert_shown_as("_Znot mangled", true, "_Znot mangled");
    assert_shown_as("i", true, "i");
}

TEST(what_the_toolchain_added_is_dropped)
{
    assert_shown_as("fopen@@GLIBC_2.2.5", true, "fopen");
    assert_shown_as("__GI_abort", true, "abort");
    assert_shown_as("parse.constprop.0.isra.0.cold", true, "parse");
    assert_shown_as("_ZN4shop3payEPii.part.0", true, "shop::pay(int*, int)");
    assert_shown_as("main.part", true, "main.part");
    assert_shown_as("cache.colder", true, "cache.colder");
}

TEST(a_stub_keeps_its_suffix)
{
    assert_shown_as("_Znwm@plt", true, "operator new(unsigned long)@plt");
    assert_shown_as("_Znwm@plt", false, "_Znwm@plt");
}

TEST(modules_are_kept)
{
    assert_shown_as("__fluid_flow_MOD_step_2.isra.0", true, "fluid_flow::step_2");
    assert_shown_as("_QMphysicsSmotionFstepPcollide", true, "physics.motion::step::collide");
    assert_shown_as("_D7physics4stepFiZi.cold", true, "physics.step(int)");
    assert_shown_as("__HASH_MOD_PRIME", true, "__HASH_MOD_PRIME");
    assert_shown_as("__hash_MOD_", true, "__hash_MOD_");
    assert_shown_as("_QMainLoop", true, "_QMainLoop");
    assert_shown_as("_D3d_draw", true, "_D3d_draw");
}

/* Each pair holds the one before it twice. */
TEST(a_d_name_that_would_take_gigabytes_is_left_alone)
{
    AUTO_BUFFER struct buffer name = {0};
    buffer_add(&name, "_D1fFB2iiB2QgQi");
    for (int i = 0; i < 40; i++)
        buffer_add(&name, "B2QiQk");
    buffer_add(&name, "Zv");
    assert_shown_as("_D1fFB2iiB2QgQiZv", true,
                    "f(Tuple!(int, int), Tuple!(Tuple!(int, int), Tuple!(int, int)))");
    assert_shown_as(name.bytes, true, name.bytes);
}

TEST(the_pieces_of_a_coroutine_have_its_name)
{
    static const char *const pieces[] = {
        "_ZN4mill5Wheel4turnEPZNKS0_4turnEiE28_ZNK4mill5Wheel4turnEi.Frame.actor", /* gcc 12 */
        "_ZN4mill5Wheel4turnEPNS0_28_ZNK4mill5Wheel4turnEi.FrameE.actor.cold",     /* gcc 15 */
        "_ZN4mill5Wheel4turnEPNS0_28_ZNK4mill5Wheel4turnEi.FrameE.destroy",
        "_ZNK4mill5Wheel4turnEi.resume", /* clang */
        "_ZNK4mill5Wheel4turnEi.cleanup",
    };
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        assert_shown_as(pieces[i], true, "mill::Wheel::turn(int) const");
    assert_shown_as("_Z4spinP10spin.Frame.actor", true, "spin");
    assert_shown_as("main.destroy", true, "main.destroy");
    assert_shown_as("_ZN22_$LT$a..cold..Room$GT$4open17h0123456789abcdefE", true,
                    "<a::cold::Room>::open");
}

TEST(linkage_names_lose_only_their_version)
{
    assert_shown_as("_ZN4shop3payEPii.cold", false, "_ZN4shop3payEPii.cold");
    assert_shown_as("fopen@GLIBC_2.2.5", false, "fopen");
}

TEST(long_names_are_demangled_up_to_the_limit)
{
    AUTO_BUFFER struct buffer name = {0};
    AUTO_BUFFER struct buffer text = {0};
    buffer_add(&name, "_Z1f");
    for (int i = 0; i < 900; i++)
        buffer_add(&name, "Py");
    symbol_name_format(&text, name.bytes, true);
    assert_memory_equal(text.bytes, "f(unsigned long long*, ", 23);
    assert_int_equal(text.length, SYMBOL_NAME_MAX + 3);
    assert_string_equal(text.bytes + SYMBOL_NAME_MAX, "...");
}

static const struct {
    const char *name;
    uint64_t start, size;
    int type, binding;
} symbols[] = {
    {"__GI___libc_malloc", 0x100, 0x10, STT_FUNC, STB_LOCAL},
    {"malloc", 0x100, 0x10, STT_FUNC, STB_WEAK},
    {"__libc_malloc", 0x100, 0x10, STT_FUNC, STB_GLOBAL},
    {"cfree@GLIBC_2.2.5", 0x200, 0x10, STT_FUNC, STB_GLOBAL},
    {"free", 0x200, 0x10, STT_FUNC, STB_GLOBAL},
    {"sizeless", 0x300, 0, STT_FUNC, STB_GLOBAL},
    {"end_marker", 0x400, 0, STT_NOTYPE, STB_GLOBAL},
    {"variable", 0x410, 0x10, STT_OBJECT, STB_GLOBAL},
    {"inner", 0x510, 0x10, STT_FUNC, STB_LOCAL},
    {"outer", 0x500, 0x100, STT_FUNC, STB_GLOBAL},
    {"__libc_malloc.cold", 0x700, 0x10, STT_FUNC, STB_LOCAL},
};

static void assert_named(uint64_t address, const char *expected)
{
    Elf64_Sym entries[COUNT_OF(symbols) + 1] = {
        {.st_name = UINT32_MAX, .st_info = STT_FUNC, .st_shndx = 1, .st_size = UINT32_MAX}};
    AUTO_BUFFER struct buffer strings = {0};
    buffer_append(&strings, "", 1);
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        entries[i + 1] = (Elf64_Sym){.st_name = strings.length,
                                     .st_info = ELF64_ST_INFO(symbols[i].binding, symbols[i].type),
                                     .st_shndx = 1,
                                     .st_value = symbols[i].start,
                                     .st_size = symbols[i].size};
        buffer_append(&strings, symbols[i].name, strlen(symbols[i].name) + 1);
    }
    struct loaded_symbols table = {entries, COUNT_OF(entries), strings.bytes, strings.length};
    struct symbol_match match = {0};
    symbol_table_match(&table, &(struct address_list){&address, 1}, &match);
    assert_string_equal(match.name ? match.name : "nothing", expected);
}

TEST(only_a_symbol_that_holds_the_address_names_it)
{
    assert_named(0x0ff, "nothing");
    assert_named(0x110, "nothing");
    assert_named(0x300, "sizeless");
    assert_named(0x301, "nothing");
    assert_named(0x400, "nothing");
    assert_named(0x410, "nothing");
    assert_named(0x51f, "inner");
    assert_named(0x520, "outer");
}

TEST(the_public_alias_wins)
{
    assert_named(0x10f, "malloc");
    assert_named(0x200, "free");
    assert_named(0x704, "malloc");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_demangled),
        cmocka_unit_test(what_the_toolchain_added_is_dropped),
        cmocka_unit_test(a_stub_keeps_its_suffix),
        cmocka_unit_test(modules_are_kept),
        cmocka_unit_test(a_d_name_that_would_take_gigabytes_is_left_alone),
        cmocka_unit_test(the_pieces_of_a_coroutine_have_its_name),
        cmocka_unit_test(linkage_names_lose_only_their_version),
        cmocka_unit_test(long_names_are_demangled_up_to_the_limit),
        cmocka_unit_test(only_a_symbol_that_holds_the_address_names_it),
        cmocka_unit_test(the_public_alias_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
