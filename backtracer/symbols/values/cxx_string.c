#include "backtracer/symbols/values/cxx_string.h"

#include "backtracer/symbols/values/shape.h"
#include "backtracer/symbols/values/strings.h"

enum {
    WORD = 8,
    GNU_LOCAL_BYTES = 16,
    LLVM_LOCAL_BYTES = 24,
    LENGTH_BITS_MAX = 40, /* a longer one is garbage */
};

static size_t character_size_of(struct dwarf_entry *type, const char *name)
{
    static const struct {
        const char *start;
        size_t size;
    } characters[] = {
        {"<char,", 1}, {"<char8_t,", 1}, {"<char16_t,", 2}, {"<char32_t,", 4}, {"<wchar_t,", 4},
    };
    struct dwarf_entry argument;
    for (size_t i = 0; i < COUNT_OF(characters); i++) {
        if (starts_with(name + strcspn(name, "<"), characters[i].start))
            return characters[i].size;
    }
    return shape_type_argument(type, &argument) ? strings_character_size(argument) : 0;
}

bool cxx_string_layout_of(struct printer *printer, struct dwarf_entry type,
                          struct cxx_string_layout *layout)
{
    const char *name = printer->syntax == SYNTAX_CXX ? dwarf_entry_name(type) : NULL, *inner;
    if (!name || !shape_is_template(name, "basic_string") ||
        strcmp(shape_namespace(type, &inner), "std") != 0)
        return false;
    if (strcmp(inner, "__cxx11") == 0)
        *layout = (struct cxx_string_layout){CXX_STRING_GNU, 4 * WORD};
    else if (strcmp(inner, "std") == 0)
        *layout = (struct cxx_string_layout){CXX_STRING_GNU_SHARED, WORD};
    else if (strcmp(inner, "__1") == 0 || strcmp(inner, "__ndk1") == 0)
        *layout = (struct cxx_string_layout){CXX_STRING_LLVM, 3 * WORD};
    else
        return false;
    layout->character_size = character_size_of(&type, name);
    /* An allocator with a state of its own moves the members. */
    uint64_t size = type_size(type);
    return layout->character_size && (size ? size == layout->size : !!strstr(name, "::allocator<"));
}

struct characters {
    struct object first;
    uint64_t length, capacity;
};

static bool read_word(struct printer *printer, struct object object, int index, uint64_t *word)
{
    return object_read(printer, object_at(object, (uint64_t)index * WORD), word, sizeof *word);
}

static bool read_gnu(struct printer *printer, struct object string, size_t character_size,
                     struct characters *found)
{
    if (!object_follow(printer, string, &found->first) ||
        !read_word(printer, string, 1, &found->length))
        return false;
    if (!string.held && found->first.at == string.at + 2 * (uint64_t)WORD)
        found->capacity = GNU_LOCAL_BYTES / character_size - 1;
    else if (string.held || !read_word(printer, string, 2, &found->capacity))
        found->capacity = found->length; /* without its address, a short one cannot be told */
    return true;
}

static bool read_gnu_shared(struct printer *printer, struct object string, struct characters *found)
{
    if (!object_follow(printer, string, &found->first))
        return false;
    if (!read_word(printer, found->first, -3, &found->length) ||
        !read_word(printer, found->first, -2, &found->capacity))
        found->length = UINT64_MAX;
    return true;
}

/* The lowest bit tells a long string from one that lies in the object. */
static bool read_llvm(struct printer *printer, struct object string, size_t character_size,
                      struct characters *found)
{
    uint8_t head;
    if (!object_read(printer, string, &head, 1))
        return false;
    if (head & 1)
        return read_word(printer, string, 0, &found->capacity) &&
               read_word(printer, string, 1, &found->length) &&
               object_follow(printer, object_at(string, 2 * (uint64_t)WORD), &found->first);
    *found = (struct characters){object_at(string, character_size), head >> 1,
                                 LLVM_LOCAL_BYTES / character_size - 2};
    return true;
}

/* Each has a NUL after its last character, which garbage rarely has. */
static bool is_sound(struct printer *printer, const struct characters *found, size_t character_size)
{
    uint32_t last = 0;
    if (found->length > found->capacity || found->capacity >> LENGTH_BITS_MAX)
        return false;
    struct object end = object_at(found->first, found->length * character_size);
    return object_read(printer, end, &last, character_size) ? !last : end.held != NULL;
}

bool cxx_string_print(struct printer *printer, struct object string)
{
    struct cxx_string_layout layout;
    struct characters found;
    if (!cxx_string_layout_of(printer, string.type, &layout))
        return false;
    size_t size = layout.character_size;
    bool is_read = layout.abi == CXX_STRING_GNU    ? read_gnu(printer, string, size, &found)
                   : layout.abi == CXX_STRING_LLVM ? read_llvm(printer, string, size, &found)
                                                   : read_gnu_shared(printer, string, &found);
    if (!is_read)
        printer_add_missing(printer, string);
    else if (!is_sound(printer, &found, size))
        printer_add_invalid(printer);
    else
        strings_print(printer, found.first, size, found.length, STRING_ENDS_AT_LENGTH);
    return true;
}
