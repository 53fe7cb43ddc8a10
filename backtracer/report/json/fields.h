/*
 * One description of a JSON object serves to read it and to write it: a function that names each
 * field and the variable that holds it.
 *
 * An object that was read is written over its stored form. A field whose variable still holds what
 * was read from it goes out as it was stored, and so does every field that nobody names. So
 * nothing is lost for not being understood: a later release's field or word, or an odd type.
 */
#pragma once

#include "backtracer/base/arena.h"
#include "backtracer/base/json/writer.h"

enum {
    FIELDS_MAX = 40
};

/* An open object or list. */
struct fields {
    struct json_writer *writer; /* NULL while reading */
    struct json *stored;        /* NULL if it was not read from JSON */
    struct arena *arena;        /* for what is read */
    bool is_fixed;              /* what was stored goes out, whatever the variables hold */
    bool is_completed;          /* a field that it must have is added if it was stored without */
    const char *named[FIELDS_MAX];
    size_t named_count;
};

static inline bool fields_are_read(const struct fields *fields)
{
    return !fields->writer;
}

/* Each is false if there is nothing to describe. `exists` says whether the model has one. */
bool fields_open(struct fields *inner, struct fields *outer, const char *key, bool exists);
bool fields_open_list(struct fields *list, struct fields *outer, const char *key, bool exists);
bool fields_open_element(struct fields *inner, const struct fields *list, struct json *stored);

void fields_close(struct fields *fields);
void fields_close_list(struct fields *list);

/* Writes the stored value, if there is one, and says whether there was. */
bool field_copy(struct fields *fields, const char *key);

/* The stored value does not go out. */
void field_drop(struct fields *fields, const char *key);

/* NULL and false are left out. */
void field_text(struct fields *fields, const char *key, const char **text);
void field_flag(struct fields *fields, const char *key, bool *flag);
void field_address(struct fields *fields, const char *key, uint64_t *address);

/* For a variable of 32 or 64 bits. The second leaves zero out. */
#define FIELD_INTEGER(fields, key, at) field_integer(fields, key, at, INTEGER_TYPE(*(at)), true)
#define FIELD_NONZERO(fields, key, at) field_integer(fields, key, at, INTEGER_TYPE(*(at)), false)
#define INTEGER_TYPE(value)                                                                        \
    _Generic(value, int32_t : INTEGER_32, uint32_t : INTEGER_UNSIGNED_32, int64_t : INTEGER_64)

enum integer_type {
    INTEGER_32,
    INTEGER_UNSIGNED_32,
    INTEGER_64
};

void field_integer(struct fields *fields, const char *key, void *variable, enum integer_type type,
                   bool shows_zero);

/*
 * An enum, spelled by an array of words in which NULL is left out. Any other word reads as
 * `fallback`, and is returned.
 */
#define FIELD_WORD(fields, key, at, words, fallback)                                               \
    field_word(fields, key, at, words, COUNT_OF(words), fallback)

const char *field_word(struct fields *fields, const char *key, unsigned *value,
                       const char *const *words, size_t count, unsigned fallback);
