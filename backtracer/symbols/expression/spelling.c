#include "backtracer/symbols/expression/spelling.h"

#include <ctype.h>
#include <string.h>

/* The members of libstdc++'s, libc++'s and Rust's types that lead to what the program sees. */
static const struct wrapper {
    char type[20], members[32];
    bool has_elements;
} wrappers[] = {
    {"unique_ptr<", " _M_head_impl __value_ __ptr_ "},
    {"shared_ptr<", " _M_ptr __ptr_ "},
    {"__normal_iterator<", " _M_current "},
    {"__wrap_iter<", " __i __i_ "},
    {"atomic<", " _M_p __a_value "},
    {"NonNull<", " pointer "},
    {"vector<", " _M_start __begin_ ", true},
    {"basic_string<", " _M_p ", true},
    {"basic_string_view<", " _M_str __data __data_ ", true},
    {"span<", " _M_ptr __data __data_ ", true},
    {"array<", " _M_elems __elems_ ", true},
    {"&[", " data_ptr ", true},
    {"&mut [", " data_ptr ", true},
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static const struct wrapper *find_wrapper(const char *type, const char *member)
{
    for (const struct wrapper *at = wrappers; type && at < wrappers + COUNT_OF(wrappers); at++) {
        const char *found = *member ? strstr(at->members, member) : NULL;
        if (starts_with(type, at->type) && found && found[-1] == ' ' &&
            found[strlen(member)] == ' ')
            return at;
    }
    return NULL;
}

static bool is_reserved(const char *name)
{
    return starts_with(name, "_M_") || (starts_with(name, "__") && !isdigit((uint8_t)name[2]));
}

const char *spell_operand(const struct speller *speller, struct spelling spelling)
{
    return *spelling.text == '*' ? arena_format(speller->arena, "(%s)", spelling.text)
                                 : spelling.text;
}

struct spelling spell_member(const struct speller *speller, struct spelling object,
                             struct dwarf_entry record, const char *name)
{
    if (!speller->is_in_library &&
        (object.hidden || is_reserved(name) ||
         (speller->is_rust && find_wrapper(dwarf_entry_name(record), name)))) {
        object.hidden = name;
        return object;
    }
    if (speller->is_rust && starts_with(name, "__")) /* a tuple's */
        name += 2;
    if (object.through && !speller->is_rust)
        return (struct spelling){
            arena_format(speller->arena, "%s->%s",
                         spell_operand(speller, (struct spelling){object.through}), name)};
    return (struct spelling){
        arena_format(speller->arena, "%s.%s", spell_operand(speller, object), name)};
}

struct spelling spell_element(const struct speller *speller, struct spelling array,
                              const char *index)
{
    if (array.hidden && !find_wrapper(array.wrapper, array.hidden))
        return array;
    return (struct spelling){
        arena_format(speller->arena, "%s[%s]", spell_operand(speller, array), index)};
}

bool spelling_is_usable_pointer(const struct spelling *pointer)
{
    return !pointer->hidden || find_wrapper(pointer->wrapper, pointer->hidden);
}

struct spelling spell_target(const struct speller *speller, struct spelling pointer,
                             bool is_reference, const char *index)
{
    if (!spelling_is_usable_pointer(&pointer))
        return (struct spelling){0};
    if (!index && pointer.hidden && find_wrapper(pointer.wrapper, pointer.hidden)->has_elements)
        index = "0";
    if (index && speller->is_rust && !pointer.hidden)
        return (struct spelling){
            arena_format(speller->arena, "*%s.add(%s)", spell_operand(speller, pointer), index)};
    if (index)
        return spell_element(speller, pointer, index);
    if (is_reference)
        return (struct spelling){pointer.text, pointer.is_overloaded ? pointer.through : NULL};
    return (struct spelling){arena_format(speller->arena, "*%s", pointer.text), pointer.text};
}
