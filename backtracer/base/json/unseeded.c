#include "backtracer/base/json/unseeded.h"

#include <json-c/linkhash.h>

struct json *json_parse_unseeded(const char *text)
{
    json_global_set_string_hash(JSON_C_STR_HASH_PERLLIKE);
    struct json *tree = json_tree_parse(text);
    json_global_set_string_hash(JSON_C_STR_HASH_DFLT);
    return tree;
}
