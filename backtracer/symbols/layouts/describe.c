#include "backtracer/symbols/layouts/describe.h"

#include <dwarf.h>

#include "backtracer/base/alloc.h"
#include "backtracer/symbols/layouts/containers.h"
#include "backtracer/symbols/layouts/records.h"
#include "backtracer/symbols/values/short_name.h"

enum {
    WORD = sizeof(uint64_t)
};

/* One type can have several layouts, by where it stands. */
enum role {
    ROLE_PLAIN,
    ROLE_UNBOUNDED, /* an array of the type, or the array itself, that runs to its object's end */
    ROLE_ELEMENTS,
    ROLE_MAP,   /* a pointer that is followed by two iterators */
    ROLE_START, /* a container's pointer that is followed by one to the end */
    ROLE_CURSOR /* any other in such a run */
};

struct subject {
    struct dwarf_entry type; /* peeled, and defined if it can be */
    const struct container *container;
    enum role role;
    const char *alias; /* the typedef by which an unnamed record goes */
};

struct describer {
    struct catalogue *catalogue;
    struct subject *subjects; /* by their number less one */
    size_t count, capacity;
    struct address_table keys;    /* by an entry's address */
    struct address_table numbers; /* by the key of a subject */
    bool is_capped;
};

/* False for void. */
static bool subject_of(struct describer *describer, struct dwarf_entry holder,
                       struct subject *subject)
{
    *subject = (struct subject){0};
    if (!type_peeled_of(holder, &subject->type))
        return false;
    for (int i = 0; i < LAYOUT_NESTING_MAX && type_of(holder, &holder) &&
                    holder.die.addr != subject->type.die.addr;
         i++) {
        if (dwarf_tag(&holder.die) == DW_TAG_typedef)
            subject->alias = record_own_name(holder);
    }
    catalogue_define(describer->catalogue, &subject->type);
    return true;
}

static bool is_array(struct dwarf_entry type)
{
    return dwarf_tag(&type.die) == DW_TAG_array_type;
}

static void add_name(struct describer *describer, struct buffer *name, struct subject subject,
                     int depth)
{
    bool is_pointer = type_is_pointer(&subject.type) && !*record_own_name(subject.type);
    struct subject inner;
    if (depth == LAYOUT_NESTING_MAX || dwarf_tag(&subject.type.die) == DW_TAG_subroutine_type) {
        buffer_add(name, "function");
    } else if (is_pointer || is_array(subject.type)) {
        if (subject_of(describer, subject.type, &inner))
            add_name(describer, name, inner, depth + 1);
        else
            buffer_add(name, "void");
        buffer_add(name, is_pointer ? "*" : "[]");
    } else if (subject.alias && !*record_own_name(subject.type)) {
        buffer_add(name, subject.alias);
    } else {
        record_add_full_name(name, subject.type);
    }
}

/* Tells a record from its namesakes in other units, as far as its own members can. */
static uint64_t key_of(struct describer *describer, struct dwarf_entry type, int depth)
{
    uint64_t key = (uintptr_t)address_table_get(&describer->keys, (uintptr_t)type.die.addr);
    if (key || depth == LAYOUT_NESTING_MAX)
        return key;
    key = address_hash(type_size(type)) + type_is_pointer(&type) + 2 * (uint64_t)is_array(type);
    struct subject inner;
    if (type_is_pointer(&type) || is_array(type)) {
        if (subject_of(describer, type, &inner))
            key += key_of(describer, inner.type, depth + 1) * UINT64_C(0x9e3779b97f4a7c15);
    } else {
        AUTO_BUFFER struct buffer name = {0};
        record_add_full_name(&name, type);
        key = record_hash_text(key, buffer_text(&name));
        for (struct type_member member = {0};
             type_is_record(&type) && type_next_member(&type, &member);)
            key = record_hash_text(key + member.bit_offset, record_own_name(member.entry));
        if (!*record_own_name(type))
            key += address_hash(dwarf_entry_number(&type, DW_AT_decl_line, 0));
    }
    key = key ? key : 1;
    address_table_put(&describer->keys, (uintptr_t)type.die.addr, (void *)(uintptr_t)key);
    return key;
}

/* It is described later, so a long chain of types takes no stack. */
static uint32_t number_of(struct describer *describer, struct subject subject)
{
    if (subject.container && !type_is_pointer(&subject.type) &&
        !(type_is_record(&subject.type) && record_is_library(subject.type)))
        subject.container = NULL;
    uint64_t key = record_hash_text(key_of(describer, subject.type, 0), "") + subject.role;
    key = record_hash_text(key, "") ^ (subject.container ? subject.container->key : 0);
    uintptr_t number = (uintptr_t)address_table_get(&describer->numbers, key);
    if (number)
        return (uint32_t)number;
    if (describer->count == LAYOUTS_MAX) {
        describer->is_capped = true;
        return 0;
    }
    describer->subjects =
        alloc_grow(describer->subjects, &describer->capacity, describer->count + 1, sizeof subject);
    describer->subjects[describer->count++] = subject;
    address_table_put(&describer->numbers, key, (void *)(uintptr_t)describer->count);
    return (uint32_t)describer->count;
}

static uint32_t elements_of(struct describer *describer, struct subject element)
{
    element.role = ROLE_ELEMENTS;
    return type_size(element.type) ? number_of(describer, element) : 0;
}

/* Rust's Vec forgets what its pointer leads to. */
static bool is_element(const struct container *container, struct dwarf_entry type)
{
    return !container->has_nodes &&
           (record_loose_key(type) == record_loose_key(container->item) ||
            (strcmp(record_own_name(type), "u8") == 0 && record_is_rust(type)));
}

static bool describe_container_pointer(struct describer *describer, struct subject pointer,
                                       struct subject target, struct layout_facts *is)
{
    const struct container *container = pointer.container;
    struct subject item = {container->item};
    catalogue_define(describer->catalogue, &item.type);
    if (container_links_by(describer->catalogue, container, target.type)) {
        item.container = target.container = container;
        is->target = number_of(describer, item);
        is->link = number_of(describer, target);
    } else if (is_element(container, target.type)) {
        item.alias = target.alias;
        is->array = pointer.role == ROLE_CURSOR ? 0 : elements_of(describer, item);
        is->flags = pointer.role == ROLE_START ? LAYOUT_END_FOLLOWS : 0;
    } else if (type_is_pointer(&target.type)) {
        target.container = container;
        is->array = elements_of(describer, target);
        is->flags = pointer.role == ROLE_MAP ? LAYOUT_ITERATORS_FOLLOW : 0;
    } else {
        return false;
    }
    is->flags |= LAYOUT_LEADS_TO_ITEMS;
    return true;
}

static void describe_pointer(struct describer *describer, struct subject pointer,
                             struct layout_facts *is)
{
    struct subject target;
    if (!subject_of(describer, pointer.type, &target) ||
        (pointer.container && describe_container_pointer(describer, pointer, target, is)))
        return;
    /* A vtable knows a class better, and an iterator only borrows its node. */
    bool is_record = type_is_record(&target.type) && !record_is_declaration(target.type) &&
                     !record_is_polymorphic(target.type) && !container_is_node(target.type);
    if (is_record)
        is->target = number_of(describer, target);
    if (is_record || type_is_pointer(&target.type))
        is->array = elements_of(describer, target);
}

struct part {
    struct layout_member member;
    struct subject subject;
};

struct parts {
    struct part *all;
    size_t count, capacity;
};

static int compare_parts(const void *left, const void *right)
{
    return COMPARE(((const struct part *)left)->member.offset,
                   ((const struct part *)right)->member.offset);
}

/* In a Rust enum of one word, such as Option<Box<T>>, only one variant can hold an address. */
static void enter_only_variant(struct dwarf_entry *record)
{
    struct dwarf_entry part, variant;
    if (type_size(*record) != WORD || !dwarf_entry_child(record, &part))
        return;
    while (dwarf_tag(&part.die) != DW_TAG_variant_part) {
        if (!dwarf_entry_next(&part))
            return;
    }
    for (bool more = dwarf_entry_child(&part, &variant); more; more = dwarf_entry_next(&variant)) {
        if (dwarf_tag(&variant.die) == DW_TAG_variant &&
            !dwarf_hasattr(&variant.die, DW_AT_discr_value))
            *record = variant;
    }
}

static void list_parts(struct describer *describer, struct subject whole, bool is_library,
                       struct parts *parts)
{
    bool is_node = whole.container && whole.container->has_nodes &&
                   record_loose_key(whole.type) == record_loose_key(whole.container->item);
    bool is_rust = record_is_rust(whole.type);
    struct dwarf_entry holder = whole.type;
    enter_only_variant(&holder);
    for (struct type_member member = {0}; type_next_member(&holder, &member);) {
        struct part part = {{(uint32_t)(member.bit_offset / 8), 0, record_own_name(member.entry)}};
        if (!member.has_offset || member.bit_size || member.bit_offset / 8 > UINT32_MAX ||
            !subject_of(describer, member.entry, &part.subject))
            continue;
        /* What is smaller than a word holds no pointer, and may share its place if it is empty. */
        uint64_t size = type_size(part.subject.type);
        if (size ? size < WORD : is_rust || (member.is_base && is_library))
            continue;
        if (is_library)
            container_see_through(describer->catalogue, whole.type, &part.subject.type);
        if (member.is_base || (is_library && (is_rust || *part.member.name == '_')))
            part.member.name = "";
        /* What a node adds to its links is the program's item. */
        part.subject.container = is_node && !member.is_base ? NULL : whole.container;
        parts->all = alloc_grow(parts->all, &parts->capacity, parts->count + 1, sizeof part);
        parts->all[parts->count++] = part;
    }
    if (parts->count)
        qsort(parts->all, parts->count, sizeof *parts->all, compare_parts);
}

/*
 * A vector has its start and then its end. A deque's iterator has such a run too, but beside a
 * pointer into the map of blocks, and the map says more.
 */
static void mark_runs(struct describer *describer, struct parts *parts)
{
    bool has_map = false;
    struct part *first = NULL;
    for (size_t i = 0; i < parts->count; i++) {
        struct part *part = &parts->all[i];
        struct subject target;
        if (!part->subject.container || !type_is_pointer(&part->subject.type) ||
            !subject_of(describer, part->subject.type, &target))
            continue;
        if (!is_element(part->subject.container, target.type)) {
            has_map |= type_is_pointer(&target.type);
        } else if (!first) {
            first = part;
        } else {
            part->subject.role = ROLE_CURSOR;
            if (part->member.offset == first->member.offset + WORD)
                first->subject.role = ROLE_START;
        }
    }
    if (first && has_map)
        first->subject.role = ROLE_CURSOR;
}

static void mark_map(struct parts *parts)
{
    if (parts->count != 4)
        return;
    struct part *map = &parts->all[0], *start = &parts->all[2], *end = &parts->all[3];
    if (map->subject.container && type_is_pointer(&map->subject.type) &&
        start->member.offset == map->member.offset + DEQUE_FIRST_ITEM * WORD &&
        end->member.offset == map->member.offset + DEQUE_END_ITEM * WORD &&
        start->subject.type.die.addr == end->subject.type.die.addr)
        map->subject.role = ROLE_MAP;
}

static void describe_record(struct describer *describer, struct subject record,
                            struct layout *layout)
{
    bool is_library = record_is_library(record.type);
    bool is_flexible = !is_library && record_is_flexible(record.type);
    if (is_library && !record.container)
        record.container = container_recognise(describer->catalogue, record.type);
    struct parts parts = {0};
    list_parts(describer, record, is_library, &parts);
    mark_runs(describer, &parts);
    mark_map(&parts);
    layout->is.flags =
        (is_library ? LAYOUT_IS_LIBRARY : 0) | (is_flexible ? LAYOUT_IS_FLEXIBLE : 0);

    size_t alternatives = 0;
    for (struct type_member member = {0}; dwarf_tag(&record.type.die) == DW_TAG_union_type &&
                                          type_next_member(&record.type, &member);)
        alternatives++;
    layout->is.kind = alternatives > 1 ? LAYOUT_UNION : LAYOUT_RECORD;
    layout->is.member_count = alternatives > 1 ? 0 : (uint32_t)parts.count;
    layout->members = alloc_zeroed(parts.count + 1, sizeof *layout->members);
    for (size_t i = 0; i < layout->is.member_count; i++) {
        struct part *part = &parts.all[i];
        uint64_t lengths[TYPE_DIMENSIONS_MAX];
        if (is_flexible && i + 1 == parts.count && is_array(part->subject.type) &&
            type_dimensions(&part->subject.type, lengths) && lengths[0] <= 1)
            part->subject.role = ROLE_UNBOUNDED;
        layout->members[i] = part->member;
        layout->members[i].layout = number_of(describer, part->subject);
    }
    free(parts.all);
}

static void list_extensions(struct describer *describer, struct dwarf_entry type,
                            struct layout *layout)
{
    size_t capacity = 0;
    for (const struct catalogued_extension *next = catalogue_extensions(describer->catalogue, type);
         next; next = next->next) {
        layout->extensions = alloc_grow(layout->extensions, &capacity,
                                        layout->is.extension_count + 1, sizeof next->extension);
        layout->extensions[layout->is.extension_count++] = next->extension;
    }
}

static void name_layout(struct describer *describer, struct subject subject, struct buffer *name)
{
    const struct container *container = subject.container;
    if (container && subject.role == ROLE_ELEMENTS) {
        buffer_format(name, "%s %s", container->name, container->has_nodes ? "buckets" : "map");
    } else if (container) {
        buffer_format(name, "%s node", container->name);
    } else {
        AUTO_BUFFER struct buffer full = {0};
        add_name(describer, &full, subject, 0);
        short_name_format(name, buffer_text(&full));
        buffer_add(name, subject.role == ROLE_ELEMENTS ? "[]" : "");
    }
}

static void describe(struct describer *describer, struct subject subject, struct buffer *stream)
{
    uint64_t size = type_size(subject.type);
    struct layout layout = {.is.size = size <= UINT32_MAX ? (uint32_t)size : 0};
    struct subject element = subject;
    element.role = ROLE_PLAIN;
    if (subject.role == ROLE_ELEMENTS ||
        (is_array(subject.type) && subject_of(describer, subject.type, &element))) {
        layout.is.kind = LAYOUT_ARRAY;
        layout.is.size = subject.role == ROLE_PLAIN ? layout.is.size : 0;
        layout.is.target = number_of(describer, element);
    } else if (type_is_pointer(&subject.type)) {
        layout.is.kind = LAYOUT_POINTER;
        describe_pointer(describer, subject, &layout.is);
        list_extensions(describer, subject.type, &layout);
    } else if (type_is_record(&subject.type) && layout.is.size) {
        describe_record(describer, subject, &layout);
        list_extensions(describer, subject.type, &layout);
    }
    AUTO_BUFFER struct buffer name = {0};
    if (subject.role == ROLE_ELEMENTS || type_is_record(&subject.type))
        name_layout(describer, subject, &name);
    layout.name = buffer_text(&name);
    layouts_write_layout(stream, &layout);
    free(layout.members);
    free(layout.extensions);
}

static void write_variable(struct describer *describer, const struct catalogued_variable *variable,
                           struct buffer *stream)
{
    struct subject type;
    if (!*record_own_name(variable->entry) || !subject_of(describer, variable->entry, &type))
        return;
    AUTO_BUFFER struct buffer name = {0};
    record_add_full_name(&name, variable->entry);
    struct layout_subject subject = variable->subject;
    subject.layout = number_of(describer, type);
    subject.name = buffer_text(&name);
    layouts_write_subject(stream, subject);
}

void describe_layouts(struct catalogue *catalogue, struct buffer *stream)
{
    const struct layout_query *query = catalogue->query;
    struct describer describer = {catalogue};
    for (size_t i = 0; i < query->image_count; i++) {
        if (catalogue_has_read(catalogue, i))
            layouts_write_subject(stream,
                                  (struct layout_subject){LAYOUT_RECORD_IMAGE, (uint32_t)i});
    }
    for (const struct catalogued_variable *next = catalogue->variables; next; next = next->next)
        write_variable(&describer, next, stream);
    for (size_t i = 0; i < query->class_count; i++) {
        struct subject class = {0};
        if (catalogue_find_class(catalogue, &query->classes[i], &class.type))
            layouts_write_subject(stream, (struct layout_subject){LAYOUT_RECORD_CLASS,
                                                                  query->classes[i].image,
                                                                  number_of(&describer, class), i});
    }
    for (size_t i = 0; i < describer.count; i++)
        describe(&describer, describer.subjects[i], stream);
    if (describer.is_capped)
        layouts_write_subject(stream, (struct layout_subject){LAYOUT_RECORD_CAP});
    buffer_append(stream, &(uint8_t){LAYOUT_RECORD_END}, 1);
}
