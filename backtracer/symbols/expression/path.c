#include "backtracer/symbols/expression/path.h"

#include <dwarf.h>
#include <inttypes.h>

#include "backtracer/symbols/expression/call_path.h"
#include "backtracer/symbols/expression/definitions.h"
#include "backtracer/symbols/variables/types.h"

enum {
    SEARCHES_MAX = 16,
    DISTANCE_MAX = 1 << 30,
    VECTOR_SIZE_MIN = 16,
    UNEXPLAINED_MAX = 4096, /* from a pointer to an access that still counts as through it */
    HEADER_MAX = 64,        /* the same, backwards */
};

static const struct path NO_PATH = {FIT_NONE};

struct search {
    struct path_finder *finder;
    struct goal goal;
    int depth;
    bool is_anonymous;  /* the text is that of the record around this one, as for a base class */
    bool is_open_ended; /* an array here may be longer than it is declared */
};

static struct path descend(struct search search, struct path at, struct sum distance);

bool path_type_of(struct path_finder *finder, struct dwarf_entry entry, struct dwarf_entry *type)
{
    if (!type_peeled_of(entry, type))
        return false;
    if (dwarf_hasattr(&type->die, DW_AT_declaration) && finder->searches++ < SEARCHES_MAX)
        definitions_complete(finder->source, type);
    return true;
}

static struct path with_type_of(struct path_finder *finder, struct path path,
                                struct dwarf_entry entry)
{
    if (!path_type_of(finder, entry, &path.type))
        path.type.file = NULL;
    return path;
}

/* Takes whole elements out of the distance, and returns how many. */
static struct sum take_index(struct sum *distance, int64_t stride)
{
    struct sum index = {.offset = distance->offset / stride - (distance->offset % stride < 0)};
    for (size_t i = 0; i < distance->count; i++) {
        if (distance->terms[i].factor / stride == 0)
            continue;
        index.terms[index.count] = distance->terms[i];
        index.terms[index.count++].factor /= stride;
    }
    *distance = sum_add(*distance, -stride, index);
    return index;
}

static const char *spell_index(struct path_finder *finder, struct sum index)
{
    int64_t offset = index.offset;
    if (!index.count)
        return arena_format(finder->speller.arena, "%" PRId64, offset);
    const char *name = finder->name_integer(finder, &index);
    if (name)
        return name;
    index.offset = 0;
    name = offset ? finder->name_integer(finder, &index) : NULL;
    finder->has_unnamed_index |= !name;
    return name ? arena_format(finder->speller.arena, "%s %c %" PRId64, name,
                               offset < 0 ? '-' : '+', offset < 0 ? -offset : offset)
                : "...";
}

static struct path into_array(struct search search, struct path at, struct sum distance)
{
    uint64_t lengths[TYPE_DIMENSIONS_MAX];
    size_t count = type_dimensions(&at.type, lengths);
    at = with_type_of(search.finder, at, at.type);
    for (size_t i = 0; i < count; i++) {
        uint64_t stride = at.type.file ? type_size(at.type) : 0;
        for (size_t j = i + 1; j < count; j++)
            stride = MIN(stride, DISTANCE_MAX) * MIN(lengths[j], DISTANCE_MAX);
        if (!stride || stride >= DISTANCE_MAX)
            return NO_PATH;
        struct sum index = take_index(&distance, (int64_t)stride);
        /* Near the end, a constant beside an index is more likely taken from the next array's. */
        uint64_t length = index.count ? (lengths[i] + 1) / 2 : lengths[i];
        bool is_unbounded = !lengths[i] || (search.is_open_ended && !i && lengths[i] == 1);
        bool takes_long_steps = index.count && !is_unbounded && lengths[i] > 1 &&
                                index.terms->factor / (int64_t)MIN(lengths[i], DISTANCE_MAX);
        if (takes_long_steps || index.offset < (index.count ? -1 : 0) ||
            (!is_unbounded && index.offset >= (int64_t)length))
            return NO_PATH;
        at.spelling =
            spell_element(&search.finder->speller, at.spelling, spell_index(search.finder, index));
    }
    search.is_open_ended = false;
    at.owner = at.type;
    return count ? descend(search, at, distance) : NO_PATH;
}

static struct path into_member(struct search search, struct path at, struct type_member *member,
                               struct sum distance)
{
    struct dwarf_entry record = at.type;
    const char *name = member->is_base ? NULL : dwarf_entry_name(member->entry);
    at = with_type_of(search.finder, at, member->entry);
    search.is_anonymous = !name;
    if (name && strncmp(name, "_vptr", strlen("_vptr")) == 0) {
        at.is_vtable = true;
        bool is_sought = search.goal.kind == GOAL_POINTER || search.goal.kind == GOAL_ANYTHING;
        return is_sought && !distance.count && search.goal.size == sizeof(uint64_t)
                   ? path_fitting(at, FIT_EXACT)
                   : NO_PATH;
    }
    if (name)
        at.spelling = spell_member(&search.finder->speller, at.spelling, record, name);
    if (!member->is_base || member->bit_offset)
        at.owner = at.type;
    if (member->bit_size)
        return search.goal.kind == GOAL_ANYTHING && !distance.count ? path_fitting(at, FIT_EXACT)
                                                                    : NO_PATH;
    distance.offset -= (int64_t)(member->bit_offset / 8);
    if (name && search.goal.kind == GOAL_START && !distance.count && !distance.offset)
        return path_fitting(at, FIT_EXACT);
    return descend(search, at, distance);
}

/* `start` counts from the access. */
static bool touches_bits(struct goal goal, int64_t start, uint64_t count)
{
    for (int64_t bit = MAX(start, 0); bit < 8 * (int64_t)MAX(goal.size, 1); bit++) {
        if ((uint64_t)(bit - start) < count && (!goal.bits || bit >= 32 || goal.bits >> bit & 1))
            return true;
    }
    return false;
}

static bool may_hold(struct type_member *member, const struct sum *distance, struct goal goal)
{
    struct dwarf_entry type;
    if (!member->has_offset || member->bit_offset / 8 >= DISTANCE_MAX ||
        !type_peeled_of(member->entry, &type))
        return false;
    int64_t start = (int64_t)member->bit_offset, sought = distance->offset * 8;
    if (member->bit_size)
        return touches_bits(goal, start - sought, member->bit_size);
    if (dwarf_tag(&type.die) == DW_TAG_array_type)
        return sought >= start || distance->count;
    if (goal.is_signed && dwarf_entry_number(&type, DW_AT_encoding, 0) == DW_ATE_float)
        return false;
    uint64_t extent = type_size(type);
    /* A class that is only declared has no size. */
    return sought >= start && (!extent || (uint64_t)(sought - start) / 8 < extent);
}

/* What is left to say of an access that no one member explains. */
static struct path stop_at_record(struct search search, struct path at, struct sum distance)
{
    uint64_t size = type_size(at.type);
    if (search.goal.kind != GOAL_ANYTHING || distance.count ||
        (uint64_t)distance.offset + MAX(search.goal.size, 1) > size)
        return NO_PATH;
    if (search.is_anonymous)
        return path_fitting(at, FIT_POINTER);
    if (search.goal.size == size && !distance.offset && at.spelling.text != at.pointer)
        return path_fitting(at, FIT_PART);
    return path_fitting(at, at.spelling.through || at.spelling.text == at.pointer ? FIT_POINTER
                                                                                  : FIT_PART);
}

static struct path into_record(struct search search, struct path at, struct sum distance)
{
    if (distance.offset < (distance.count ? -DISTANCE_MAX : 0))
        return NO_PATH;
    const char *name = dwarf_entry_name(at.type);
    if (search.goal.kind == GOAL_RECORD && name && strcmp(name, search.goal.record) == 0)
        return distance.count || distance.offset || at.spelling.hidden
                   ? NO_PATH
                   : path_fitting(at, FIT_EXACT);
    if (!at.spelling.hidden && !at.spelling.wrapper)
        at.spelling.wrapper = name;
    struct path best = NO_PATH;
    bool is_tied = false, is_union = dwarf_tag(&at.type.die) == DW_TAG_union_type;
    struct type_member member = {0};
    while (++search.finder->effort < PATH_EFFORT_MAX && type_next_member(&at.type, &member)) {
        if (!may_hold(&member, &distance, search.goal))
            continue;
        struct type_member next = member;
        struct search inner = search;
        inner.is_open_ended &= is_union || !type_next_member(&at.type, &next);
        struct path found = into_member(inner, at, &member, distance);
        if (is_union && found.fit && search.goal.next &&
            path_through(search.finder, found, &SUM_UNKNOWN, search.goal.next_distance,
                         *search.goal.next)
                    .fit <= FIT_POINTER)
            continue;
        if (found.fit == best.fit && found.fit)
            is_tied |= strcmp(found.spelling.text, best.spelling.text) != 0;
        if (found.fit > best.fit) {
            best = found;
            is_tied = false;
        }
    }
    if (search.finder->effort >= PATH_EFFORT_MAX)
        return NO_PATH;
    return best.fit > FIT_POINTER && !is_tied ? best : stop_at_record(search, at, distance);
}

static bool is_integer(struct dwarf_entry *type)
{
    return dwarf_tag(&type->die) == DW_TAG_enumeration_type ||
           (dwarf_tag(&type->die) == DW_TAG_base_type &&
            dwarf_entry_number(type, DW_AT_encoding, 0) != DW_ATE_float);
}

static struct path at_scalar(struct goal goal, struct path at, struct sum distance)
{
    uint64_t size = type_size(at.type), offset = (uint64_t)distance.offset;
    if (distance.count || offset >= size || goal.kind == GOAL_RECORD)
        return NO_PATH;
    if (goal.kind == GOAL_POINTER)
        return !offset && type_is_pointer(&at.type) ? path_fitting(at, FIT_EXACT) : NO_PATH;
    if (goal.kind == GOAL_START)
        return offset ? NO_PATH : path_fitting(at, FIT_EXACT);
    if (goal.kind == GOAL_INTEGER && (offset || !is_integer(&at.type) || at.spelling.hidden))
        return NO_PATH;
    if (!offset && (goal.size == size || (goal.kind == GOAL_INTEGER && !goal.size)))
        return path_fitting(at, FIT_EXACT);
    /* A compiler reads only the bytes that it needs of an integer, and many elements at once. */
    bool is_element = at.spelling.text[strlen(at.spelling.text) - 1] == ']';
    if (goal.kind == GOAL_ANYTHING && is_element && (!goal.size || goal.size >= VECTOR_SIZE_MIN))
        return offset ? NO_PATH : path_fitting(at, FIT_PART);
    return goal.size && offset + goal.size <= size && is_integer(&at.type)
               ? path_fitting(at, FIT_PART)
               : NO_PATH;
}

static struct path descend(struct search search, struct path at, struct sum distance)
{
    if (!at.type.file || !at.spelling.text || distance.is_unknown ||
        ++search.depth > PATH_DEPTH_MAX || distance.offset <= -DISTANCE_MAX ||
        distance.offset >= DISTANCE_MAX)
        return NO_PATH;
    if (dwarf_tag(&at.type.die) == DW_TAG_array_type)
        return into_array(search, at, distance);
    return type_is_record(&at.type) ? into_record(search, at, distance)
                                    : at_scalar(search.goal, at, distance);
}

struct path path_into(struct path_finder *finder, struct path object, struct sum distance,
                      struct goal goal)
{
    object.owner = object.type;
    if (goal.kind == GOAL_START && sum_is_constant(&distance) && !distance.offset)
        return path_fitting(object, FIT_EXACT);
    return descend((struct search){finder, goal}, object, distance);
}

static bool is_reference(struct path_finder *finder, struct dwarf_entry *type)
{
    if (!finder->speller.is_rust)
        return dwarf_tag(&type->die) != DW_TAG_pointer_type;
    const char *name = dwarf_entry_name(*type);
    return name && *name != '*';
}

static struct path into_target(struct path_finder *finder, struct path pointer, struct sum distance,
                               struct goal goal)
{
    struct path at = with_type_of(finder, pointer, pointer.type);
    struct search search = {finder, goal, .is_open_ended = true};
    uint64_t size = at.type.file ? type_size(at.type) : 0;
    bool refers = is_reference(finder, &pointer.type);
    if (!size || size >= DISTANCE_MAX)
        return NO_PATH;
    at.owner = at.type;
    struct sum rest = distance, index = take_index(&rest, (int64_t)size);
    /* Past the end of a record is more often a cast to a larger one than a constant index. */
    bool may_index =
        !refers &&
        (index.count || (index.offset && (!type_is_record(&at.type) || pointer.spelling.hidden)));
    struct path found = NO_PATH;
    if (!may_index || index.offset) {
        at.spelling = spell_target(&finder->speller, pointer.spelling, refers, NULL);
        found = descend(search, at, distance);
    }
    if (found.fit || !may_index)
        return found;
    at.spelling =
        spell_target(&finder->speller, pointer.spelling, false, spell_index(finder, index));
    if (goal.kind == GOAL_START && !rest.count && !rest.offset && at.spelling.text)
        return path_fitting(at, FIT_EXACT);
    found = descend(search, at, rest);
    if (found.fit || index.offset)
        return found;
    at.spelling = spell_target(&finder->speller, pointer.spelling, refers, NULL);
    return descend(search, at, distance);
}

/* No member is named, so this holds whatever the pointer was cast to. */
static const char *spell_bytes(struct path_finder *finder, struct path *pointer, int64_t offset,
                               bool is_inside)
{
    const struct spelling *spelling = &pointer->spelling;
    if (pointer->is_vtable || spelling->hidden || is_reference(finder, &pointer->type))
        return NULL;
    if (is_inside)
        return spell_target(&finder->speller, *spelling, false, NULL).text;
    if (finder->speller.is_rust)
        return NULL;
    if (!offset)
        return arena_format(finder->speller.arena, "*(char *)%s", spelling->text);
    return arena_format(finder->speller.arena, "((char *)%s)[%" PRId64 "]", spelling->text, offset);
}

struct path path_through(struct path_finder *finder, struct path pointer, const struct sum *value,
                         struct sum distance, struct goal goal)
{
    if (pointer.fit != FIT_EXACT || pointer.is_method || distance.is_unknown ||
        distance.offset <= -DISTANCE_MAX || distance.offset >= DISTANCE_MAX ||
        !spelling_is_usable_pointer(&pointer.spelling))
        return NO_PATH;
    pointer.pointer = pointer.spelling.text;
    pointer.pointer_value = *value;
    pointer.is_pointer_vtable = pointer.is_vtable;
    struct path found = pointer.is_vtable ? call_path_into_vtable(finder, pointer, distance)
                                          : into_target(finder, pointer, distance, goal);
    if (found.fit > FIT_POINTER)
        return found;
    /* What lies before a pointer is a header, unless the pointer was itself computed from there. */
    int64_t least = value->count && !value->offset ? -HEADER_MAX : 0;
    bool is_near = !distance.count && distance.offset >= least && distance.offset < UNEXPLAINED_MAX;
    if (goal.kind != GOAL_ANYTHING || (!found.fit && !is_near))
        return NO_PATH;
    pointer.bytes = is_near ? spell_bytes(finder, &pointer, distance.offset, found.fit) : NULL;
    return path_fitting(pointer, FIT_POINTER);
}
