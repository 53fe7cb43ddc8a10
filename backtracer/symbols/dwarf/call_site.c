#include "backtracer/symbols/dwarf/call_site.h"

#include <dwarf.h>

#include "backtracer/base/alloc.h"

static bool has_flag(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    bool flag;
    return dwarf_formflag(dwarf_attr(die, attribute, &value), &flag) == 0 && flag;
}

static bool read_address(Dwarf_Die *die, unsigned attribute, uint64_t *address)
{
    Dwarf_Attribute value;
    return dwarf_formaddr(dwarf_attr(die, attribute, &value), address) == 0;
}

static void add_site(struct call_sites *sites, struct dwarf_entry entry)
{
    Dwarf_Die *die = &entry.die;
    struct call_site site = {entry, .kind = SITE_RETURN};
    site.is_tail_call = has_flag(die, DW_AT_call_tail_call) || has_flag(die, DW_AT_GNU_tail_call);
    site.is_unnamed =
        !dwarf_hasattr(die, DW_AT_call_origin) && !dwarf_hasattr(die, DW_AT_abstract_origin) &&
        !dwarf_hasattr(die, DW_AT_call_target) && !dwarf_hasattr(die, DW_AT_GNU_call_site_target);
    if (!read_address(die, DW_AT_call_return_pc, &site.address) &&
        !read_address(die, DW_AT_low_pc, &site.address)) {
        site.kind = SITE_PC;
        if (!read_address(die, DW_AT_call_pc, &site.address)) {
            sites->has_all_tail_calls &= !site.is_tail_call;
            return;
        }
    }
    sites->all = alloc_grow(sites->all, &sites->capacity, sites->count + 1, sizeof site);
    sites->all[sites->count++] = site;
}

static void add_children(struct call_sites *sites, struct dwarf_entry *parent, int depth)
{
    struct dwarf_entry child = {parent->file};
    int status = depth > SCOPE_DEPTH_MAX ? -1 : dwarf_child(&parent->die, &child.die);
    for (; status == 0; status = dwarf_siblingof(&child.die, &child.die)) {
        int tag = dwarf_tag(&child.die);
        if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site)
            add_site(sites, child);
        else if (tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
                 tag == DW_TAG_try_block || tag == DW_TAG_catch_block)
            add_children(sites, &child, depth + 1);
    }
    sites->has_all_tail_calls &= status > 0;
}

static int compare_sites(const void *a, const void *b)
{
    const struct call_site *first = a, *second = b;
    int order = COMPARE(first->address, second->address);
    return order ? order : COMPARE(first->is_tail_call, second->is_tail_call);
}

void call_sites_init(struct call_sites *sites, struct dwarf_entry function)
{
    static const unsigned promises[] = {DW_AT_call_all_calls, DW_AT_call_all_tail_calls,
                                        DW_AT_GNU_all_call_sites, DW_AT_GNU_all_tail_call_sites};
    *sites = (struct call_sites){0};
    for (size_t i = 0; i < COUNT_OF(promises); i++)
        sites->has_all_tail_calls |= has_flag(&function.die, promises[i]);
    add_children(sites, &function, 0);
    if (sites->count)
        qsort(sites->all, sites->count, sizeof *sites->all, compare_sites);
}

void call_sites_deinit(struct call_sites *sites)
{
    free(sites->all);
    *sites = (struct call_sites){0};
}

const struct call_site *call_sites_find(const struct call_sites *sites, uint64_t return_address)
{
    struct call_site key = {.address = return_address};
    return sites->count ? bsearch(&key, sites->all, sites->count, sizeof key, compare_sites) : NULL;
}

const char *call_site_function_name(struct dwarf_entry function)
{
    static const unsigned attributes[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        struct dwarf_entry named = function;
        if (dwarf_entry_inherit(&named, attributes[i]))
            return dwarf_entry_string(&named, attributes[i]);
    }
    return NULL;
}

/* Compilers list the part with the entry before the cold one. */
uint64_t call_site_function_entry(Dwarf_Die *function, uint64_t base_address)
{
    struct scope_ranges ranges = {function, base_address};
    struct address_span held;
    bool has_code = scope_ranges_next(&ranges, &(struct address_list){0}, &held);
    return has_code && ranges.start > 1 && ranges.start < UINT64_MAX - 1 ? ranges.start : 0;
}

struct call_target call_site_target(const struct call_site *site, uint64_t base_address)
{
    struct dwarf_entry entry = site->entry, origin;
    /* For a call through a pointer, the origin may be the variable that holds it. */
    if ((!dwarf_entry_follow(&entry, DW_AT_call_origin, &origin) &&
         !dwarf_entry_follow(&entry, DW_AT_abstract_origin, &origin)) ||
        dwarf_tag(&origin.die) != DW_TAG_subprogram)
        return (struct call_target){0};
    return (struct call_target){call_site_function_name(origin),
                                call_site_function_entry(&origin.die, base_address)};
}
