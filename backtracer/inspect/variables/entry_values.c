#include "backtracer/inspect/variables/entry_values.h"

#include <dwarf.h>

#include "backtracer/arch/direct_call.h"
#include "backtracer/arch/plt.h"
#include "backtracer/inspect/variables/images.h"
#include "backtracer/symbols/dwarf/call_site.h"

enum {
    REACHED_MAX = 128, /* functions, by tail calls from one */
    INSTRUCTION_SIZE = 8,
    STUB_SIZE = 16,
};

/* Stands for the target of a stub that the loader has yet to bind. */
static const uint64_t never_called = UINT64_MAX;

struct function {
    struct opened_image *image;
    struct source_unit *unit; /* NULL if DWARF has no function that starts there */
    uint64_t entry;           /* in the process */
    struct call_sites sites;
    enum {
        CYCLE_UNKNOWN,
        CYCLE_NONE,
        CYCLE_POSSIBLE
    } cycle;
};

static uint64_t entry_of(struct opened_image *image, struct source_unit *unit, struct scope *scope)
{
    Dwarf_Die *die = &scope_outermost(scope)->entry.die;
    return call_site_function_entry(die, unit->tree.base_address) + image->loaded->bias;
}

static struct function *add_function(struct opened_images *images, uint64_t entry,
                                     struct opened_image *image, struct source_finding finding)
{
    struct function *function = arena_alloc(&images->arena, sizeof *function);
    *function = (struct function){image, .entry = entry};
    if (finding.scope && entry_of(image, finding.unit, finding.scope) == entry) {
        function->unit = finding.unit;
        call_sites_init(&function->sites, scope_outermost(finding.scope)->entry);
    }
    address_table_put(&images->functions, entry, function);
    return function;
}

static struct function *function_of(struct query_frame *frame)
{
    struct source_finding finding = {frame->state.unit, .scope = frame->state.scope};
    uint64_t entry = entry_of(frame->image, finding.unit, finding.scope);
    struct function *known = address_table_get(&frame->image->all->functions, entry);
    return known ? known : add_function(frame->image->all, entry, frame->image, finding);
}

static struct function *function_at(struct opened_images *images, uint64_t entry)
{
    struct function *known = address_table_get(&images->functions, entry);
    if (known)
        return known;
    struct opened_image *image = opened_images_at(images, entry);
    uint64_t offset = image ? entry - image->loaded->bias : 0;
    struct source_finding *finding =
        image ? opened_image_find(image, &(struct address_list){&offset, 1}) : NULL;
    return add_function(images, entry, image, finding ? *finding : (struct source_finding){0});
}

static bool is_in_section(const struct opened_image *image, const char *name, uint64_t address)
{
    const Elf64_Shdr *section =
        image->files.own.elf ? elf_file_section(&image->files.own, name) : NULL;
    return section && address - image->loaded->bias - section->sh_addr < section->sh_size;
}

/* The loader's choice is in the stub's slot, whatever interposes and whichever IFUNC was picked. */
static uint64_t past_stub(const struct opened_image *image, struct page_cache *memory,
                          uint64_t address)
{
    if (!is_in_section(image, ".plt", address) && !is_in_section(image, ".plt.sec", address) &&
        !is_in_section(image, ".plt.got", address))
        return address;
    uint8_t code[2 * STUB_SIZE];
    if (!page_cache_read(memory, address, code, sizeof code))
        return 0;
    struct plt_stub stub = plt_stub_at(&(struct plt_section){code, sizeof code, address}, 0);
    if (stub.kind != PLT_BY_SLOT || !page_cache_read_word(memory, stub.key, &address))
        return 0;
    return is_in_section(image, ".plt", address) ? never_called : address;
}

static unsigned pointer_attribute(const struct call_site *site)
{
    static const unsigned attributes[] = {DW_AT_call_target, DW_AT_GNU_call_site_target,
                                          DW_AT_call_target_clobbered,
                                          DW_AT_GNU_call_site_target_clobbered};
    Dwarf_Die die = site->entry.die;
    for (size_t i = 0; i < COUNT_OF(attributes); i++) {
        if (dwarf_hasattr(&die, attributes[i]))
            return attributes[i];
    }
    return 0;
}

/* Where a call goes that is not through a pointer, or 0. `likely` is searched by name. */
static uint64_t direct_target(const struct function *caller, const struct call_site *site,
                              struct page_cache *memory, const struct opened_image *likely)
{
    uint64_t bias = caller->image->loaded->bias, at = site->address + bias, target = 0;
    uint8_t code[INSTRUCTION_SIZE];
    if (site->kind == SITE_RETURN && page_cache_read(memory, at - sizeof code, code, sizeof code))
        target = direct_call_target(code, sizeof code, at);
    else if (site->kind == SITE_PC && page_cache_read(memory, at, code, sizeof code))
        target = direct_jump_target(code, sizeof code, at);
    if (target && image_segment_at(caller->image->loaded, target))
        return past_stub(caller->image, memory, target);
    struct call_target named = call_site_target(site, caller->unit->tree.base_address);
    if (named.address)
        return named.address + bias;
    return named.name ? opened_image_function(likely, named.name) : 0;
}

/* An assembler lists no calls. What it made in another image does not know of this function. */
static bool has_known_jumps(const struct function *function, const struct function *start)
{
    return function->unit && (function->sites.has_all_tail_calls ||
                              (function->image != start->image &&
                               dwarf_entry_number(&function->unit->root, DW_AT_language, 0) ==
                                   DW_LANG_Mips_Assembler));
}

static bool may_jump_to_itself(struct function *start, struct page_cache *memory)
{
    struct function *reached[REACHED_MAX] = {start};
    for (size_t next = 0, count = 1; next < count; next++) {
        const struct function *function = reached[next];
        if (!has_known_jumps(function, start))
            return true;
        for (size_t i = 0; i < function->sites.count; i++) {
            const struct call_site *site = &function->sites.all[i];
            if (!site->is_tail_call)
                continue;
            uint64_t target = pointer_attribute(site)
                                  ? 0
                                  : direct_target(function, site, memory, function->image);
            if (!target || target == start->entry || count == REACHED_MAX)
                return true;
            size_t known = 0;
            while (known < count && reached[known]->entry != target)
                known++;
            if (known == count && target != never_called)
                reached[count++] = function_at(start->image->all, target);
        }
    }
    return false;
}

static bool is_entered_once(struct function *function, struct page_cache *memory)
{
    if (function->cycle != CYCLE_UNKNOWN)
        return function->cycle == CYCLE_NONE;
    size_t pending = opened_images_pending_count(function->image->all);
    bool may_cycle = may_jump_to_itself(function, memory);
    if (opened_images_pending_count(function->image->all) == pending)
        function->cycle = may_cycle ? CYCLE_POSSIBLE : CYCLE_NONE;
    return !may_cycle;
}

/* `evaluation` is in the caller's frame. */
static bool leads_to(struct evaluation evaluation, const struct function *caller,
                     const struct call_site *site, const struct function *callee)
{
    unsigned attribute = pointer_attribute(site);
    if (!attribute)
        return direct_target(caller, site, evaluation.memory, callee->image) == callee->entry;
    struct dwarf_entry entry = site->entry;
    struct operand target;
    return (attribute == DW_AT_call_target || attribute == DW_AT_GNU_call_site_target) &&
           evaluate_attribute(evaluation, &entry, attribute, &target) == OUTCOME_FOUND &&
           target.bits == callee->entry;
}

static bool describes(struct dwarf_entry *argument, struct source_unit *unit, struct passed passed)
{
    struct dwarf_entry parameter;
    if (passed.parameter)
        return (dwarf_entry_follow(argument, DW_AT_call_parameter, &parameter) ||
                dwarf_entry_follow(argument, DW_AT_abstract_origin, &parameter)) &&
               parameter.die.addr == passed.parameter->die.addr;
    uint64_t number;
    return evaluate_register_name(unit, location_list_of(unit, argument, DW_AT_location).lone,
                                  &number) &&
           number == passed.register_number;
}

static const struct call_site *site_of(struct query_frame *frame)
{
    return call_sites_find(&function_of(frame)->sites, frame->state.pc + 1);
}

/* `evaluation` is in the frame that made the call. */
static bool evaluate_argument(struct evaluation evaluation, const struct call_site *site,
                              struct passed passed, struct operand *value)
{
    struct dwarf_entry entry = site->entry, argument;
    bool more = dwarf_entry_child(&entry, &argument);
    while (more && !describes(&argument, evaluation.frame->unit, passed))
        more = dwarf_entry_next(&argument);
    return more && evaluate_attribute(evaluation, &argument,
                                      dwarf_hasattr(&argument.die, DW_AT_call_value)
                                          ? DW_AT_call_value
                                          : DW_AT_GNU_call_site_value,
                                      value) == OUTCOME_FOUND;
}

/* NULL unless the query has it, and DWARF describes it. */
static struct query_frame *caller_of(struct query_frame *frame)
{
    const struct query *query = frame->image->all->query;
    struct query_frame *next = frame + 1;
    bool is_caller = next < query->frames + query->frame_count && query_is_caller(next, frame);
    return is_caller && next->state.scope ? next : NULL;
}

/* A function that has left the stack by a tail call. Only what it was entered with is known. */
struct departed {
    struct evaluation_frame state; /* first, so that the evaluator's callback leads back here */
    struct query_frame *caller;
};

static bool find_passed_to_departed(struct evaluation evaluation, struct passed passed,
                                    struct operand *value)
{
    struct query_frame *caller = ((struct departed *)evaluation.frame)->caller;
    evaluation.frame = &caller->state;
    return evaluate_argument(evaluation, site_of(caller), passed, value);
}

/* NULL if it has none, or may have several. */
static const struct call_site *only_tail_call(const struct function *function)
{
    const struct call_site *found = NULL;
    for (size_t i = 0; function->sites.has_all_tail_calls && i < function->sites.count; i++) {
        if (!function->sites.all[i].is_tail_call)
            continue;
        if (found)
            return NULL;
        found = &function->sites.all[i];
    }
    return found;
}

/* For a call to a wrapper, whose one tail call leads to `callee`. */
static bool find_through_wrapper(struct evaluation evaluation, struct query_frame *caller,
                                 const struct function *callee, struct passed passed,
                                 struct operand *value)
{
    const struct call_site *site = site_of(caller);
    uint64_t target = pointer_attribute(site) ? 0
                                              : direct_target(function_of(caller), site,
                                                              evaluation.memory, callee->image);
    if (!target || target == never_called)
        return false;
    const struct function *wrapper = function_at(callee->image->all, target);
    const struct call_site *jump = only_tail_call(wrapper);
    if (!jump || pointer_attribute(jump) ||
        direct_target(wrapper, jump, evaluation.memory, callee->image) != callee->entry)
        return false;
    struct departed departed = {{.bias = wrapper->image->loaded->bias,
                                 .pc = jump->address,
                                 .unit = wrapper->unit,
                                 .find_passed = find_passed_to_departed},
                                caller};
    evaluation.frame = &departed.state;
    return evaluate_argument(evaluation, jump, passed, value);
}

bool entry_values_find(struct evaluation evaluation, struct passed passed, struct operand *value)
{
    struct query_frame *frame = (struct query_frame *)evaluation.frame;
    struct query_frame *caller = passed.is_outgoing ? frame : caller_of(frame);
    const struct call_site *site = caller ? site_of(caller) : NULL;
    if (!site)
        return false;
    evaluation.frame = &caller->state;
    if (passed.is_outgoing)
        return evaluate_argument(evaluation, site, passed, value);
    struct function *callee = function_of(frame);
    bool is_found = leads_to(evaluation, function_of(caller), site, callee)
                        ? evaluate_argument(evaluation, site, passed, value)
                        : find_through_wrapper(evaluation, caller, callee, passed, value);
    return is_found && is_entered_once(callee, evaluation.memory);
}
