#include "backtracer/symbols/values/numbers.h"

#include <dwarf.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "backtracer/symbols/values/strings.h"

typedef unsigned __int128 uint128;

enum {
    ENUMERATORS_MAX = 1 << 14,
    X87_BYTES = 10, /* the rest of its 16 is padding */
};

static uint128 low_bits(uint128 bits, uint64_t count)
{
    return count < 128 ? bits & (((uint128)1 << count) - 1) : bits;
}

static void add_integer(struct buffer *text, uint128 bits, uint64_t count, bool is_signed)
{
    if (is_signed && bits >> (count - 1)) {
        buffer_add(text, "-");
        bits = low_bits(-bits, count);
    }
    char digits[40] = {0}, *first = &digits[sizeof digits - 1];
    do {
        *--first = (char)('0' + bits % 10);
    } while (bits /= 10);
    buffer_add(text, first);
}

/* With the fewest digits that read back as the same number of that size. */
static void add_real(struct buffer *text, long double number, uint64_t size)
{
    char digits[80];
    int precision = size <= sizeof(float) ? FLT_DIG : size == sizeof(double) ? DBL_DIG : LDBL_DIG;
    for (; precision <= DECIMAL_DIG; precision++) {
        snprintf(digits, sizeof digits, "%.*Lg", precision, number);
        long double read = size <= sizeof(float)    ? strtof(digits, NULL)
                           : size == sizeof(double) ? strtod(digits, NULL)
                                                    : strtold(digits, NULL);
        if (read == number || isnan(number))
            break;
    }
    buffer_add(text, digits);
}

static float from_half(uint32_t bits, bool is_brain_float)
{
    uint32_t wide = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
    bool is_finite = (bits & 0x7c00) != 0x7c00;
    if (is_brain_float)
        wide = bits << 16;
    else if (!is_finite)
        wide |= 0x7f800000;
    float number;
    memcpy(&number, &wide, sizeof number);
    return is_brain_float ? number : number * 0x1p112F; /* the difference of the two biases */
}

/* Not every compiler has such a type. Hexadecimal is exact without one. */
static void add_quadruple(struct buffer *text, uint128 bits)
{
    int exponent = (int)(bits >> 112 & 0x7fff);
    uint128 fraction = low_bits(bits, 112);
    buffer_add(text, bits >> 127 ? "-" : "");
    if (exponent == 0x7fff || (!exponent && !fraction)) {
        buffer_add(text, !exponent ? "0" : fraction ? "nan" : "inf");
        return;
    }
    buffer_format(text, "0x%d%s", exponent != 0, fraction ? "." : "");
    for (; fraction; fraction = low_bits(fraction << 4, 112))
        buffer_format(text, "%x", (unsigned)(fraction >> 108));
    buffer_format(text, "p%+d", MAX(exponent, 1) - 0x3fff);
}

static void print_real(struct printer *printer, struct object object, uint64_t size)
{
    const char *name = dwarf_entry_name(object.type);
    name = name ? name : "";
    /* DWARF tells formats of one size apart by their names alone. */
    bool has_x87 = size == 16 && LDBL_MANT_DIG == 64;
    bool is_quadruple = has_x87 && (strstr(name, "128") || strstr(name, "16"));
    union {
        uint128 bits;
        float narrow;
        double usual;
        long double wide;
    } real = {0};
    if (size != 2 && size != 4 && size != 8 && size != 16)
        buffer_add(printer->text, ELLIPSIS);
    else if (!object_read(printer, object, &real, has_x87 && !is_quadruple ? X87_BYTES : size))
        printer_add_missing(printer, object);
    else if (is_quadruple)
        add_quadruple(printer->text, real.bits);
    else if (size == 2)
        add_real(printer->text, from_half((uint32_t)real.bits, strstr(name, "bf")), size);
    else
        add_real(printer->text, size == 4 ? real.narrow : size == 8 ? real.usual : real.wide, size);
}

bool numbers_read_constant(struct dwarf_entry *entry, unsigned attribute, uint64_t bit_count,
                           uint128 *constant)
{
    Dwarf_Attribute value;
    Dwarf_Block block;
    Dwarf_Word word;
    *constant = 0;
    if (!dwarf_attr(&entry->die, attribute, &value))
        return false;
    if (dwarf_formudata(&value, &word) == 0)
        *constant = value.form == DW_FORM_sdata ? (uint128)(int64_t)word : word;
    else if (dwarf_formblock(&value, &block) == 0 && block.length)
        memcpy(constant, block.data, MIN(block.length, sizeof *constant));
    else
        return false;
    *constant = low_bits(*constant, bit_count);
    return true;
}

struct enumerator {
    struct dwarf_entry entry;
    uint128 value;
    int seen;
};

static bool next_enumerator(struct dwarf_entry *type, uint64_t bit_count, struct enumerator *each)
{
    while (each->seen < ENUMERATORS_MAX && (each->seen++ ? dwarf_entry_next(&each->entry)
                                                         : dwarf_entry_child(type, &each->entry))) {
        if (dwarf_tag(&each->entry.die) == DW_TAG_enumerator &&
            numbers_read_constant(&each->entry, DW_AT_const_value, bit_count, &each->value))
            return true;
    }
    return false;
}

static bool is_one_bit(uint128 bits)
{
    return bits && !(bits & (bits - 1));
}

/* Mostly single bits, which cover the value. 0, 1, 2 is a count, and its 3 is no `B | C`. */
static bool is_set_of_flags(struct dwarf_entry *type, uint64_t bit_count, uint128 value)
{
    uint128 flags = 0, largest = 0;
    unsigned count = 0, singles = 0;
    for (struct enumerator each = {0}; next_enumerator(type, bit_count, &each); count++) {
        largest = MAX(largest, each.value);
        singles += is_one_bit(each.value);
        flags |= is_one_bit(each.value) ? each.value : 0;
    }
    bool is_count = count > 2 && largest <= count && (singles < count);
    return value && !(value & ~flags) && !is_count && 2 * singles > count;
}

static bool add_enumerators(struct printer *printer, struct dwarf_entry *type, uint64_t bit_count,
                            uint128 value)
{
    for (struct enumerator each = {0}; next_enumerator(type, bit_count, &each);) {
        if (each.value == value)
            return strings_add_name(printer->text, each.entry);
    }
    if (printer->syntax == SYNTAX_RUST || !is_set_of_flags(type, bit_count, value))
        return false;
    for (struct enumerator each = {0}; value && next_enumerator(type, bit_count, &each);) {
        if (!is_one_bit(each.value) || !(value & each.value))
            continue;
        if (!printer_has_room(printer)) {
            buffer_add(printer->text, ELLIPSIS);
            break;
        }
        if (!strings_add_name(printer->text, each.entry))
            return false;
        value &= ~each.value;
        buffer_add(printer->text, value ? " | " : "");
    }
    return true;
}

static void print_enumeration(struct printer *printer, struct dwarf_entry type, uint128 bits,
                              uint64_t bit_count)
{
    /* A bit field is widened first: its few bits could match an enumerator that does not fit. */
    struct dwarf_entry base = type;
    uint64_t width = MIN(MAX(8 * type_size(type), bit_count), 128);
    type_peeled_of(type, &base);
    uint64_t encoding = dwarf_entry_number(&base, DW_AT_encoding, DW_ATE_unsigned);
    bool is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    if (is_signed && bits >> (bit_count - 1))
        bits = low_bits(bits | ~low_bits(~(uint128)0, bit_count), width);
    size_t start = printer->text->length;
    if (add_enumerators(printer, &type, width, bits))
        return;
    buffer_truncate(printer->text, start);
    add_integer(printer->text, bits, width, is_signed);
}

static void print_integer(struct printer *printer, struct object object, uint64_t encoding,
                          uint128 bits, uint64_t bit_count)
{
    bool is_character =
        strings_character_size(object.type) * 8 == bit_count && strings_is_text(object.type);
    if (encoding == DW_ATE_boolean && bits <= 1) {
        buffer_add(printer->text, bits ? "true" : "false");
        return;
    }
    if (!is_character || printer->syntax != SYNTAX_RUST) {
        add_integer(printer->text, bits, bit_count,
                    encoding == DW_ATE_signed || encoding == DW_ATE_signed_char);
        buffer_add(printer->text, is_character ? " " : "");
    }
    if (is_character)
        strings_add_character(printer->text, (uint32_t)bits, bit_count / 8);
}

void numbers_print(struct printer *printer, struct object object, uint64_t first_bit,
                   uint64_t bit_count)
{
    struct object peeled = object;
    type_peel(&peeled.type);
    bool is_enumeration = dwarf_tag(&peeled.type.die) == DW_TAG_enumeration_type;
    uint64_t encoding = dwarf_entry_number(&peeled.type, DW_AT_encoding, 0);
    uint64_t size = type_size(peeled.type);
    bool is_integer = encoding == DW_ATE_address || encoding == DW_ATE_boolean ||
                      encoding == DW_ATE_UTF ||
                      (encoding >= DW_ATE_signed && encoding <= DW_ATE_unsigned_char);
    /* _BitInt has padding. */
    bit_count = bit_count ? bit_count : dwarf_entry_number(&peeled.type, DW_AT_bit_size, 8 * size);
    uint128 bits;
    if (encoding == DW_ATE_float) {
        print_real(printer, peeled, size);
    } else if (encoding == DW_ATE_complex_float) {
        print_real(printer, peeled, size / 2);
        buffer_add(printer->text, " + ");
        print_real(printer, object_at(peeled, size / 2), size / 2);
        buffer_add(printer->text, "i");
    } else if (!size && printer->syntax == SYNTAX_RUST) {
        buffer_add(printer->text, "()");
    } else if (!bit_count || bit_count > 128 || !(is_integer || is_enumeration)) {
        buffer_add(printer->text, ELLIPSIS);
    } else if (!object_read_bits(printer, object, first_bit, bit_count, &bits)) {
        printer_add_missing(printer, object);
    } else if (is_enumeration) {
        print_enumeration(printer, peeled.type, bits, bit_count);
    } else {
        print_integer(printer, object, encoding, bits, bit_count);
    }
}
