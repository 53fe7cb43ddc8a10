#include "backtracer/target/memory/rtti.h"

#include <libiberty/demangle.h>
#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    NAME_MAX_LENGTH = 1024,
    CLASSES_VISITED_MAX = 256,
    BASE_IS_VIRTUAL = 1,
    BASE_OFFSET_SHIFT = 8,
};

struct base_search {
    struct page_cache *memory;
    const char *wanted;
    int visits_left;
    uint64_t *found;
};

static bool read_mangled_name(struct page_cache *memory, uint64_t type, char name[NAME_MAX_LENGTH])
{
    uint64_t address;
    if (!page_cache_read_word(memory, type + WORD, &address) ||
        !page_cache_read_string(memory, address, name, NAME_MAX_LENGTH))
        return false;
    /* GCC marks a type that is private to one file. */
    if (*name == '*')
        memmove(name, name + 1, strlen(name));
    return true;
}

/* A type_info is an object of one of the ABI's own classes, whose name tells its layout. */
static bool read_layout_name(struct page_cache *memory, uint64_t type, char name[NAME_MAX_LENGTH])
{
    static const char abi_namespace[] = "N10__cxxabiv1";
    uint64_t vtable;
    uint64_t its_type;
    return page_cache_read_word(memory, type, &vtable) &&
           page_cache_read_word(memory, vtable - WORD, &its_type) &&
           read_mangled_name(memory, its_type, name) &&
           (strncmp(name, abi_namespace, strlen(abi_namespace)) == 0 || strstr(name, "type_info"));
}

const char *rtti_type_name(struct page_cache *memory, uint64_t type, struct arena *arena)
{
    char name[NAME_MAX_LENGTH];
    if (!read_layout_name(memory, type, name) || !read_mangled_name(memory, type, name))
        return NULL;
    AUTO_FREE char *demangled = cplus_demangle_v3(name, DMGL_TYPES | DMGL_PARAMS);
    return arena_string(arena, demangled ? demangled : name);
}

const char *rtti_class_name(struct page_cache *memory, uint64_t vtable, struct arena *arena)
{
    struct {
        uint64_t offset_to_top;
        uint64_t type;
    } prefix;
    if (vtable % WORD || !page_cache_read(memory, vtable - sizeof prefix, &prefix, sizeof prefix) ||
        prefix.offset_to_top || !prefix.type)
        return NULL;
    return rtti_type_name(memory, prefix.type, arena);
}

static bool search_class(struct base_search *search, uint64_t type, uint64_t object);

static bool search_many_bases(struct base_search *search, uint64_t type, uint64_t object)
{
    uint32_t count;
    if (!page_cache_read(search->memory, type + 2 * WORD + sizeof(uint32_t), &count, sizeof count))
        return false;
    for (uint64_t i = 0; i < count && search->visits_left > 0; i++) {
        struct {
            uint64_t type;
            int64_t offset_and_flags;
        } base;
        if (!page_cache_read(search->memory, type + 3 * WORD + i * sizeof base, &base, sizeof base))
            return false;
        /* For a virtual base, this says where in the vtable the real offset is. */
        uint64_t offset = (uint64_t)(base.offset_and_flags >> BASE_OFFSET_SHIFT);
        uint64_t vtable;
        if ((base.offset_and_flags & BASE_IS_VIRTUAL) &&
            !(page_cache_read_word(search->memory, object, &vtable) &&
              page_cache_read_word(search->memory, vtable + offset, &offset)))
            return false;
        if (search_class(search, base.type, object + offset))
            return true;
    }
    return false;
}

static bool search_class(struct base_search *search, uint64_t type, uint64_t object)
{
    char name[NAME_MAX_LENGTH];
    if (search->visits_left-- <= 0 || !read_mangled_name(search->memory, type, name))
        return false;
    *search->found = object;
    if (strcmp(name, search->wanted) == 0)
        return true;
    if (!read_layout_name(search->memory, type, name))
        return false;
    if (strstr(name, "__vmi_class_type_info"))
        return search_many_bases(search, type, object);
    uint64_t only_base;
    return strstr(name, "__si_class_type_info") &&
           page_cache_read_word(search->memory, type + 2 * WORD, &only_base) &&
           search_class(search, only_base, object);
}

bool rtti_find_base(struct page_cache *memory, uint64_t type, uint64_t object, const char *wanted,
                    uint64_t *base)
{
    *base = 0;
    struct base_search search = {memory, wanted, CLASSES_VISITED_MAX, base};
    return search_class(&search, type, object);
}
