#include "backtracer/inspect/disclosure.h"

#include <signal.h>

#include "backtracer/arch/arch.h"

enum {
    SMALL_MAX = 0xffff,
    /* Data may pass for an address where, for its length, it has one chance in so many to land. */
    COINCIDENCE_ODDS = 4096,
    /* Four bytes of a key over a pointer move it by up to 4 GiB. */
    NEAR_MAX = 64 << 20,
    POINTER_BYTES = 6,
    FOUR_CHARACTERS_MIN = 0x20202020,
    POISON_OFFSET_MAX = 4096,
};

#define FILL(byte) (UINT64_C(0x0101010101010101) * (byte))

/* What allocators, compilers and programmers put where no valid value is. */
static const struct {
    uint64_t word;
    const char *name;
} poisons[] = {
    {0xdeadbeefdeadbeef, "the deadbeef marker"},
    {0xdeadbeedbeadbeef, "V8's pattern for dead memory"},
    {0x1baddead0baddeaf, "V8's pattern for a dead handle"},
    {0xdeaddeaddeaddead, "Go's pattern for a dead stack slot"},
    {FILL(0xa5), "jemalloc's pattern for uninitialised memory"},
    {FILL(0x5a), "jemalloc's pattern for freed memory"},
    {FILL(0xe4), "mozjemalloc's pattern for uninitialised memory"},
    {FILL(0xe5), "mozjemalloc's pattern for freed memory"},
    {FILL(0xd0), "mimalloc's pattern for uninitialised memory"},
    {FILL(0xdf), "mimalloc's pattern for freed memory"},
    {FILL(0xde), "mimalloc's pattern for padding"},
    {FILL(0xbe), "ASan's pattern for uninitialised memory"},
    {FILL(0x55), "ASan's pattern for freed memory"},
    {FILL(0xcd), "CPython's pattern for uninitialised memory, or tcmalloc's for freed"},
    {FILL(0xdd), "CPython's pattern for freed memory"},
    {FILL(0xfd), "CPython's pattern for the bytes around a block"},
    {FILL(0xab), "tcmalloc's or Perl's pattern for uninitialised memory"},
    {FILL(0xef), "Perl's pattern for freed memory"},
    {FILL(0x7f), "PostgreSQL's pattern for freed memory"},
    {FILL(0xfe), "GCC's pattern for an uninitialised variable"},
    {FILL(0xaa), "Clang's pattern for an uninitialised variable"},
};

/* A whole word, an address that arm64 has stripped of its top byte, and an int. */
static const unsigned widths[] = {64, 56, 32};

static bool is_beside(uint64_t value, uint64_t word, uint64_t reach)
{
    return value - word <= reach || word - value <= reach;
}

static bool matches(uint64_t value, uint64_t word, unsigned width)
{
    uint64_t mask = UINT64_MAX >> (64 - width);
    bool is_negative = word >> (width - 1) & 1;
    /* 0x5a5a5a5a is "ZZZZ", and an offset would turn half of that into any other letters. */
    uint64_t reach = width == 32 && !is_negative ? 0 : POISON_OFFSET_MAX;
    return is_beside(value, word & mask, reach) ||
           (is_negative && is_beside(value, word | ~mask, reach));
}

/* The name of the pattern that `value` is, or is a field's offset away from. Or NULL. */
static const char *poison_name(uint64_t value)
{
    for (size_t i = 0; i < COUNT_OF(poisons); i++) {
        for (size_t j = 0; j < COUNT_OF(widths); j++) {
            if (matches(value, poisons[i].word, widths[j]))
                return poisons[i].name;
        }
    }
    return NULL;
}

/* How a number lies to the closest memory that the process is known to have. */
struct proximity {
    uint64_t distance; /* UINT64_MAX if there is none */
    uint64_t region_size;
};

static unsigned byte_at(uint64_t value, unsigned index)
{
    return value >> 8 * index & 0xff;
}

static unsigned significant_bytes(uint64_t value)
{
    return value ? sizeof value - (unsigned)__builtin_clzll(value) / 8 : 0;
}

/* How many printable characters it starts with, as it would lie in memory. */
static unsigned leading_characters(uint64_t value)
{
    unsigned count = 0;
    while (count < sizeof value && byte_at(value, count) >= ' ' && byte_at(value, count) <= '~')
        count++;
    return count;
}

static bool is_text(uint64_t value)
{
    return leading_characters(value) == significant_bytes(value);
}

/* As a pointer does whose low bytes a string has run over, which may be UTF-8. */
static bool starts_with_string(uint64_t value)
{
    unsigned count = 0;
    for (; count < sizeof value; count++) {
        unsigned byte = byte_at(value, count);
        bool is_sequence = byte >= 0xc2 && byte <= 0xf4 && count + 1 < sizeof value &&
                           (byte_at(value, count + 1) & 0xc0) == 0x80;
        if (is_sequence)
            count += byte < 0xe0 ? 1 : 2;
        else if (byte < ' ' || byte > '~')
            break;
    }
    return count > 2 || (count == 2 && !byte_at(value, count));
}

/* One character cannot be told from a count. Two can be the end of a password. */
static bool is_small(uint64_t value)
{
    bool is_in_range = value <= SMALL_MAX || ~value <= SMALL_MAX || UINT32_MAX - value <= SMALL_MAX;
    return is_in_range && leading_characters(value) < 2;
}

/* abort() leaves both in registers, and the report gives them anyway. */
static bool is_own_id(const struct inspection *inspection, uint64_t value)
{
    return value == (uint32_t)inspection->report->pid ||
           value == (uint32_t)inspection->snapshot->crashed_tid;
}

static void consider(struct proximity *closest, uint64_t value, uint64_t start, uint64_t end)
{
    uint64_t distance = value < start ? start - value : less_or_zero(value, end - 1);
    if (distance < closest->distance)
        *closest = (struct proximity){distance, end - start};
}

/* The heap follows the program, and other mappings gather around the libraries. */
static void consider_landmarks(struct proximity *closest, struct process *process, uint64_t value)
{
    process_image_at(process, value); /* which, with no map, finds them all */
    for (size_t i = 0; i < process->image_count; i++)
        consider(closest, value, process->images[i]->start, process->images[i]->end);
    uint64_t stack_top = process->target->executable_name;
    if (stack_top)
        consider(closest, value, stack_top, stack_top + 1);
}

static struct proximity find_proximity(struct inspection *inspection, uint64_t value)
{
    struct proximity closest = {UINT64_MAX};
    const struct memory_map *map = &inspection->process->map;
    size_t above = memory_map_search(map, value);
    for (size_t i = above ? above - 1 : 0; i <= above && i < map->count; i++)
        consider(&closest, value, map->mappings[i].start, map->mappings[i].end);
    if (!inspection->snapshot->has_whole_map && inspection->process->memory)
        consider_landmarks(&closest, inspection->process, value);
    return closest;
}

/*
 * Three characters are an address in most programs that are not position-independent, and five or
 * six are one in a sanitizer's terabytes.
 */
static bool may_be_coincidence(uint64_t value, struct proximity closest)
{
    return is_text(value) && closest.region_size + DISCLOSURE_ADJACENT > value / COINCIDENCE_ODDS;
}

static bool is_near_memory(uint64_t value, struct proximity closest)
{
    if (closest.distance <= DISCLOSURE_ADJACENT)
        return !may_be_coincidence(value, closest);
    /* Such as a block that has been unmapped. Around [vsyscall] it would be any negative int. */
    return value <= INT64_MAX && closest.distance <= MIN(value / COINCIDENCE_ODDS, NEAR_MAX) &&
           !starts_with_string(value);
}

/* The last resort, since with no map to tell, it could be a device that is read. */
static bool proves_readable(struct inspection *inspection, uint64_t value)
{
    char byte;
    return !inspection->snapshot->has_whole_map && inspection->process->memory && !is_text(value) &&
           fault_is_canonical(value) &&
           page_cache_read(inspection->process->memory, value, &byte, 1);
}

static bool is_code(struct inspection *inspection, uint64_t address)
{
    return inspection->process->memory && process_is_executable(inspection->process, address);
}

static bool is_signed_return_address(struct inspection *inspection, uint64_t value)
{
    uint64_t address = arch.strip_signature(value);
    return address != value && is_code(inspection, address);
}

static const char *describe(struct inspection *inspection, uint64_t value, struct proximity closest)
{
    struct arena *arena = &inspection->report->arena;
    unsigned size = significant_bytes(value);
    const char *alternative = "";
    if (value <= SMALL_MAX)
        alternative = ", or a small number";
    else if (closest.distance <= DISCLOSURE_ADJACENT)
        alternative = ", or an address";
    if (is_text(value))
        return arena_format(arena, "%u bytes of text%s", size, alternative);
    if (size == POINTER_BYTES && fault_is_canonical(value) && inspection->snapshot->has_whole_map)
        return "an address where nothing is mapped";
    return arena_format(arena, "%u bytes of data", size);
}

struct verdict disclosure_of_value(struct inspection *inspection, uint64_t value)
{
    if (is_small(value) || is_own_id(inspection, value))
        return (struct verdict){.is_shown = true};
    struct proximity closest = find_proximity(inspection, value);
    /* What points at something is a pointer, whatever else it resembles. */
    const char *poison = closest.distance ? poison_name(value) : NULL;
    if (poison || inspection->options->memory || is_near_memory(value, closest) ||
        is_signed_return_address(inspection, value) || proves_readable(inspection, value))
        return (struct verdict){.is_shown = true, .poison = poison};
    return (struct verdict){.description = describe(inspection, value, closest)};
}

struct verdict disclosure_of_code(struct inspection *inspection, uint64_t address)
{
    return is_code(inspection, address) ? (struct verdict){.is_shown = true}
                                        : disclosure_of_value(inspection, address);
}

struct verdict disclosure_of_signal(struct inspection *inspection, const struct signal_info *signal)
{
    bool is_of_access = signal->number == SIGSEGV || signal->number == SIGBUS;
    return (is_of_access ? disclosure_of_value : disclosure_of_code)(inspection, signal->address);
}

bool disclosure_allows_size(const struct inspection *inspection, uint64_t size)
{
    return inspection->options->memory || size < FOUR_CHARACTERS_MIN;
}

const char *disclosure_words(struct inspection *inspection, struct verdict verdict, uint64_t number)
{
    if (!verdict.is_shown)
        notes_add(&inspection->report->notes, NOTE_WITHHELD,
                  "a value that may be the program's data is only described; "
                  "memory=yes shows it");
    AUTO_BUFFER struct buffer words = {0};
    verdict_format(&words, &verdict, number);
    return arena_string(&inspection->report->arena, words.bytes);
}
