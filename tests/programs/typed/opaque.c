/* Another unit, or a library. */
#include <stdlib.h>

struct Secret {
    long count;
    struct Key *key;
};

struct Key {
    long bits[5];
};

/* No relation of the one in structs.c. */
struct Twin {
    double weight;
    struct Key *key;
};

struct Twin *volatile other_twin;

struct Secret *make_secret(void **key, void **twin);

struct Secret *make_secret(void **key, void **twin)
{
    struct Secret *secret = calloc(1, sizeof *secret);
    *key = secret->key = calloc(1, sizeof *secret->key);
    *twin = other_twin = calloc(1, sizeof *other_twin);
    return secret;
}
