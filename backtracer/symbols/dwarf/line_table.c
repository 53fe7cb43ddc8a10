#include "backtracer/symbols/dwarf/line_table.h"

#include <dwarf.h>

#include "backtracer/base/alloc.h"
#include "backtracer/base/buffer.h"

enum {
    STRETCH_SIZE = 1024,
    SKIMMED_OPCODE_MAX = 3, /* bytes, with its operand */
};

/* All that it takes to carry on from some place in a program. */
struct line_state {
    struct reader program;
    struct line_row row, previous;
    bool is_discarded; /* the sequence is of code that the linker dropped */
};

/* About STRETCH_SIZE bytes of a program. */
struct line_stretch {
    struct line_state start;
    size_t left_after;
    uint64_t lowest, highest; /* of its rows' addresses, and that of the row before */
};

/* The part of a program that has been run. Link-time optimisation makes them very long. */
struct line_index {
    struct reader program;
    struct line_stretch *stretches;
    size_t count, capacity;
    struct line_state rest;
    bool may_skim;
    uint16_t address_steps[UINT8_MAX + 1]; /* by opcode, if it may */
    int16_t line_steps[UINT8_MAX + 1];
};

static const struct line_row initial_row = {.position = {true, .file = 1, .line = 1}};

struct header_reader {
    struct reader bytes;
    size_t offset_size;
    struct line_sections sections;
};

static void add_path(struct line_paths *paths, struct line_path path)
{
    paths->items = alloc_grow(paths->items, &paths->capacity, paths->count + 1, sizeof path);
    paths->items[paths->count++] = path;
}

static void read_paths_before_5(struct reader *bytes, struct line_paths *paths, bool are_files)
{
    add_path(paths, (struct line_path){0});
    for (const char *name; *(name = reader_string(bytes));) {
        add_path(paths, (struct line_path){name, are_files ? reader_uleb128(bytes) : 0});
        if (are_files) {
            reader_uleb128(bytes); /* the time */
            reader_uleb128(bytes); /* the size */
        }
    }
}

static const char *read_indirect_string(struct header_reader *header, struct section *section)
{
    struct reader strings = section_load_all(section);
    reader_take(&strings, reader_number(&header->bytes, header->offset_size));
    return reader_string(&strings);
}

/* Gives a string as `name` and a number as `directory`. Every form takes at least one byte. */
static struct line_path read_field(struct header_reader *header, uint64_t form)
{
    struct reader *bytes = &header->bytes;
    switch (form) {
    case DW_FORM_string:
        return (struct line_path){reader_string(bytes)};
    case DW_FORM_line_strp:
        return (struct line_path){read_indirect_string(header, header->sections.line_strings)};
    case DW_FORM_strp:
        return (struct line_path){read_indirect_string(header, header->sections.strings)};
    case DW_FORM_udata:
        return (struct line_path){.directory = reader_uleb128(bytes)};
    case DW_FORM_data1:
        return (struct line_path){.directory = reader_number(bytes, 1)};
    case DW_FORM_data2:
        return (struct line_path){.directory = reader_number(bytes, 2)};
    case DW_FORM_data4:
        return (struct line_path){.directory = reader_number(bytes, 4)};
    case DW_FORM_data8:
        return (struct line_path){.directory = reader_number(bytes, 8)};
    case DW_FORM_data16:
        reader_take(bytes, 16);
        break;
    case DW_FORM_block:
        reader_take(bytes, reader_uleb128(bytes));
        break;
    default:
        reader_fail(bytes);
    }
    return (struct line_path){0};
}

static void read_paths_of_5(struct header_reader *header, struct line_paths *paths)
{
    struct reader *bytes = &header->bytes;
    size_t field_count = reader_number(bytes, 1);
    struct reader formats = *bytes;
    for (size_t i = 0; i < 2 * field_count; i++)
        reader_uleb128(bytes);

    uint64_t count = reader_uleb128(bytes);
    if (count > bytes->left)
        reader_fail(bytes);
    for (uint64_t i = 0; i < count && !bytes->failed; i++) {
        struct line_path path = {0};
        struct reader format = formats;
        for (size_t j = 0; j < field_count; j++) {
            uint64_t content = reader_uleb128(&format);
            struct line_path field = read_field(header, reader_uleb128(&format));
            if (content == DW_LNCT_path)
                path.name = field.name;
            else if (content == DW_LNCT_directory_index)
                path.directory = field.directory;
        }
        add_path(paths, path);
    }
}

static struct reader load_table(struct section *lines, uint64_t offset, size_t *offset_size)
{
    struct reader part = section_load_part(lines, &offset);
    return reader_take(&part, reader_dwarf_length(&part, offset_size));
}

static void prepare_to_skim(const struct line_table *table, struct line_index *index)
{
    index->may_skim = table->opcode_base > DW_LNS_fixed_advance_pc &&
                      !table->operand_counts[DW_LNS_negate_stmt - 1] &&
                      !table->operand_counts[DW_LNS_set_basic_block - 1];
    for (int opcode = table->opcode_base; index->may_skim && opcode <= UINT8_MAX; opcode++) {
        int special = opcode - table->opcode_base;
        index->address_steps[opcode] = special / table->line_range * table->instruction_size;
        index->line_steps[opcode] = (int16_t)(table->line_base + special % table->line_range);
    }
    index->address_steps[DW_LNS_const_add_pc] = index->address_steps[UINT8_MAX];
}

bool line_table_init(struct line_table *table, struct line_sections sections, uint64_t offset)
{
    *table = (struct line_table){0};
    struct header_reader header = {.sections = sections};
    struct reader rest = load_table(sections.lines, offset, &header.offset_size);
    uint64_t version = reader_number(&rest, 2);
    if (version < 2 || version > 5)
        return false;
    if (version == 5)
        reader_take(&rest, 2); /* the sizes of an address and a segment */
    header.bytes = reader_take(&rest, reader_number(&rest, header.offset_size));
    table->program = rest;

    struct reader *bytes = &header.bytes;
    table->instruction_size = reader_number(bytes, 1);
    reader_take(bytes, version >= 4 ? 2 : 1); /* operations per instruction, and is_stmt */
    table->line_base = (int)(reader_number(bytes, 1) ^ 0x80) - 0x80;
    table->line_range = reader_number(bytes, 1);
    table->opcode_base = reader_number(bytes, 1);
    table->operand_counts = reader_take(bytes, (uint64_t)table->opcode_base - 1).at;
    if (version == 5) {
        read_paths_of_5(&header, &table->directories);
        read_paths_of_5(&header, &table->files);
    } else {
        read_paths_before_5(bytes, &table->directories, false);
        read_paths_before_5(bytes, &table->files, true);
    }
    if (bytes->failed || table->line_range == 0)
        return false;
    table->index = alloc_zeroed(1, sizeof *table->index);
    *table->index = (struct line_index){rest, .rest = {rest, initial_row}};
    prepare_to_skim(table, table->index);
    return true;
}

void line_table_deinit(struct line_table *table)
{
    free(table->directories.items);
    free(table->files.items);
    if (table->index)
        free(table->index->stretches);
    free(table->index);
}

struct line_machine {
    const struct line_table *table;
    struct line_state state;
    uint64_t lowest, highest;
    size_t row_count;

    const struct address_list *addresses;
    struct line_position *positions;
    size_t unknown_count;
    uint64_t next_address; /* the first that is wanted, from the previous row on */
};

static void aim_at_next_address(struct line_machine *machine, uint64_t from)
{
    const struct address_list *addresses = machine->addresses;
    size_t next = address_list_within(addresses, from, 0).first;
    machine->next_address = next < addresses->count ? addresses->at[next] : UINT64_MAX;
}

/* A row holds up to the next one. So of several at one address, the last counts. */
static inline void emit_row(struct line_machine *machine)
{
    const struct line_row *previous = &machine->state.previous;
    uint64_t address = machine->state.row.address;
    if (!previous->position.is_known) {
        /* Linkers move dropped code to 0 or -1, from where it can overlap the real thing. */
        machine->state.is_discarded = address == 0 || address >= UINT64_MAX - 1;
        aim_at_next_address(machine, address);
    } else if (address > machine->next_address && !machine->state.is_discarded) {
        struct address_span held =
            address_list_within(machine->addresses, previous->address, address);
        for (size_t i = held.first; i < held.end; i++) {
            if (!machine->positions[i].is_known) {
                machine->positions[i] = previous->position;
                machine->unknown_count--;
            }
        }
        aim_at_next_address(machine, address);
    } else if (address < previous->address) {
        aim_at_next_address(machine, address);
    }
    machine->state.previous = machine->state.row;
    machine->row_count++;
    machine->lowest = MIN(machine->lowest, address);
    machine->highest = MAX(machine->highest, address);
}

static void run_extended_opcode(struct line_machine *machine)
{
    struct reader operands =
        reader_take(&machine->state.program, reader_uleb128(&machine->state.program));
    uint64_t opcode = reader_number(&operands, 1);
    if (opcode == DW_LNE_set_address) {
        machine->state.row.address = reader_number(&operands, operands.left);
    } else if (opcode == DW_LNE_end_sequence) {
        emit_row(machine);
        machine->state.row = initial_row;
        machine->state.previous = (struct line_row){0};
    }
}

static inline void run_standard_opcode(struct line_machine *machine, unsigned opcode)
{
    const struct line_table *table = machine->table;
    struct reader *program = &machine->state.program;
    struct line_row *row = &machine->state.row;
    switch (opcode) {
    case DW_LNS_copy:
        emit_row(machine);
        break;
    case DW_LNS_advance_pc:
        row->address += reader_uleb128(program) * table->instruction_size;
        break;
    case DW_LNS_advance_line:
        row->position.line += reader_leb128(program, true);
        break;
    case DW_LNS_set_file:
        row->position.file = reader_uleb128(program);
        break;
    case DW_LNS_set_column:
        row->position.column = reader_uleb128(program);
        break;
    case DW_LNS_const_add_pc:
        row->address += (255 - table->opcode_base) / table->line_range * table->instruction_size;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += reader_number(program, 2);
        break;
    default:
        for (unsigned i = 0; i < table->operand_counts[opcode - 1]; i++)
            reader_uleb128(program);
    }
}

static inline void step(struct line_machine *machine)
{
    const struct line_table *table = machine->table;
    unsigned opcode = reader_number(&machine->state.program, 1);
    if (opcode == 0) {
        run_extended_opcode(machine);
    } else if (opcode < table->opcode_base) {
        run_standard_opcode(machine, opcode);
    } else {
        int special = (int)opcode - table->opcode_base;
        machine->state.row.address += special / table->line_range * table->instruction_size;
        machine->state.row.position.line += table->line_base + special % table->line_range;
        emit_row(machine);
    }
}

static void run_until(struct line_machine *machine, size_t left_after)
{
    while (machine->state.program.left > left_after && machine->unknown_count)
        step(machine);
}

/*
 * Moves the row over the common opcodes, and emits nothing. They come in no order that a CPU can
 * predict, so this has no branch on their kind.
 */
static void skim(const struct line_table *table, struct line_state *state, size_t left_after)
{
    const struct line_index *index = table->index;
    const uint8_t *start = state->program.at, *at = start;
    const uint8_t *end = start + less_or_zero(state->program.left, left_after + SKIMMED_OPCODE_MAX);
    unsigned rare_count = table->opcode_base - DW_LNS_fixed_advance_pc;
    uint64_t address = state->row.address;
    uint32_t line = state->row.position.line;
    uint32_t latest[UINT8_MAX + 1]; /* operands, by opcode */
    latest[DW_LNS_set_file] = state->row.position.file;
    latest[DW_LNS_set_column] = state->row.position.column;
    while (at < end) {
        unsigned opcode = at[0], is_long = at[1] >> 7;
        unsigned has_operand = opcode - DW_LNS_advance_pc <= DW_LNS_set_column - DW_LNS_advance_pc;
        uint32_t high = at[2] << 7 & -(has_operand & is_long);
        if (!opcode || opcode - DW_LNS_fixed_advance_pc < rare_count || high >> 14)
            break;
        uint32_t operand = latest[opcode] = (at[1] & 0x7f) | high, sign = is_long ? 0x2000 : 0x40;
        if (opcode == DW_LNS_advance_pc)
            address += (uint64_t)operand * table->instruction_size;
        address += index->address_steps[opcode];
        line += index->line_steps[opcode] +
                (((operand ^ sign) - sign) & -(opcode == DW_LNS_advance_line));
        at += 1 + has_operand + (has_operand & is_long);
    }
    reader_take(&state->program, (uint64_t)(at - start));
    state->row = (struct line_row){
        address, {true, latest[DW_LNS_set_file], line, latest[DW_LNS_set_column]}};
}

/* Moves `rest` past its first stretch, which ends with a row or with the program. */
static struct line_stretch take_stretch(const struct line_table *table, struct line_state *rest)
{
    struct line_machine machine = {table, *rest, .addresses = &(struct address_list){0},
                                   &(struct line_position){0}};
    struct line_state *state = &machine.state;
    machine.lowest = rest->previous.position.is_known ? rest->previous.address : UINT64_MAX;
    machine.next_address = UINT64_MAX;
    size_t left_after = less_or_zero(rest->program.left, STRETCH_SIZE);
    while (state->program.left > left_after) {
        if (table->index->may_skim && state->previous.position.is_known) {
            machine.lowest = MIN(machine.lowest, state->row.address);
            skim(table, state, left_after);
            machine.highest = MAX(machine.highest, state->row.address);
        }
        step(&machine);
    }
    /* The previous row is stale until another has been emitted. */
    for (size_t rows = machine.row_count; state->program.left && machine.row_count == rows;)
        step(&machine);
    struct line_stretch stretch = {*rest, state->program.left, machine.lowest, machine.highest};
    *rest = *state;
    return stretch;
}

static struct line_state first_state(const struct line_table *table)
{
    return (struct line_state){table->program,
                               table->before.position.is_known ? table->before : initial_row,
                               table->before};
}

bool line_table_locate(const struct line_table *table, const struct address_list *addresses,
                       struct line_position *positions)
{
    struct line_machine machine = {table, first_state(table), .addresses = addresses, positions,
                                   addresses->count};
    struct line_index *index = table->index;
    /* A copy of the table may have been narrowed to some of its sequences. */
    if (!index || index->program.at != table->program.at ||
        index->program.left != table->program.left) {
        run_until(&machine, 0);
        return !machine.state.program.failed;
    }
    for (size_t i = 0; machine.unknown_count; i++) {
        if (i == index->count) {
            if (!index->rest.program.left)
                return !index->rest.program.failed;
            index->stretches =
                alloc_grow(index->stretches, &index->capacity, i + 1, sizeof *index->stretches);
            index->stretches[index->count++] = take_stretch(table, &index->rest);
        }
        const struct line_stretch *stretch = &index->stretches[i];
        struct address_span held =
            address_list_within(addresses, stretch->lowest, stretch->highest);
        if (held.first < held.end) {
            machine.state = stretch->start;
            aim_at_next_address(&machine, stretch->start.previous.address);
            run_until(&machine, stretch->left_after);
        }
    }
    return true;
}

struct line_position line_table_first_position(const struct line_table *table)
{
    struct line_machine machine = {table,
                                   {table->program, initial_row},
                                   .addresses = &(struct address_list){0},
                                   &(struct line_position){0}};
    while (machine.state.program.left && !machine.state.previous.position.is_known)
        step(&machine);
    return machine.state.previous.position;
}

/* Then one row is all that it takes to carry on. */
static bool stands_at_row(const struct line_state *state)
{
    const struct line_position *now = &state->row.position, *last = &state->previous.position;
    return last->is_known && !state->is_discarded &&
           state->row.address == state->previous.address && now->file == last->file &&
           now->line == last->line && now->column == last->column;
}

void line_table_skip_part(struct line_table *table, size_t size, uint64_t *start, uint64_t *end)
{
    struct line_machine machine = {table, first_state(table),
                                   .addresses = &(struct address_list){0},
                                   &(struct line_position){0}};
    *start = table->before.position.is_known ? table->before.address : UINT64_MAX;
    *end = table->before.address;
    size_t left_after = less_or_zero(table->program.left, size);
    for (bool has_ended = false; machine.state.program.left && !has_ended;) {
        if (machine.state.program.left < left_after && stands_at_row(&machine.state))
            break;
        bool had_rows = machine.state.previous.position.is_known;
        uint64_t address = machine.state.row.address; /* the end of a sequence resets it */
        step(&machine);
        has_ended = had_rows && !machine.state.previous.position.is_known;
        if (had_rows || machine.state.previous.position.is_known) {
            address = has_ended ? address : machine.state.previous.address;
            *start = MIN(*start, address);
            *end = MAX(*end, address);
        }
    }
    if (machine.state.is_discarded)
        *end = 0;
    table->program = machine.state.program;
    table->before = machine.state.previous;
}

void line_table_skip_sequence(struct line_table *table, uint64_t *start, uint64_t *end)
{
    line_table_skip_part(table, SIZE_MAX, start, end);
}

static void join(struct buffer *path, const char *part)
{
    if (!part || !*part)
        return;
    if (*part == '/')
        buffer_truncate(path, 0);
    else if (path->length && path->bytes[path->length - 1] != '/')
        buffer_add(path, "/");
    buffer_add(path, part);
}

const char *line_table_path(const struct line_table *table, uint64_t file,
                            const char *compilation_directory, struct arena *arena)
{
    if (file >= table->files.count || !table->files.items[file].name)
        return NULL;
    const struct line_path *entry = &table->files.items[file];
    const char *directory = entry->directory < table->directories.count
                                ? table->directories.items[entry->directory].name
                                : NULL;
    AUTO_BUFFER struct buffer path = {0};
    /* In DWARF 5, directory 0 is the compilation directory itself. */
    if (entry->directory != 0 || !directory || !*directory)
        join(&path, compilation_directory);
    join(&path, directory);
    join(&path, entry->name);
    return arena_string(arena, buffer_text(&path));
}
