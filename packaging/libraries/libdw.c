/*
 * The archives of elfutils 0.192 call these wrappers of tsearch(3), and were shipped without them.
 * This file is linked only where the archives do not link alone.
 *
 * elfutils' tree has a lock after its root, which does nothing in the default build. We leave it
 * be: no two of our threads share a handle.
 */
#include <search.h>
#include <stddef.h>

struct search_tree {
    void *root;
};

void eu_search_tree_init(struct search_tree *tree);
void eu_search_tree_fini(struct search_tree *tree, void (*free_key)(void *));
void *eu_tsearch(const void *key, struct search_tree *tree, comparison_fn_t compare);
void *eu_tfind(const void *key, struct search_tree *tree, comparison_fn_t compare);
void *eu_tdelete(const void *key, struct search_tree *tree, comparison_fn_t compare);
void eu_tdestroy(struct search_tree *tree, void (*free_key)(void *));

void eu_search_tree_init(struct search_tree *tree)
{
    tree->root = NULL;
}

void eu_search_tree_fini(struct search_tree *tree, void (*free_key)(void *))
{
    eu_tdestroy(tree, free_key);
    tree->root = NULL;
}

void *eu_tsearch(const void *key, struct search_tree *tree, comparison_fn_t compare)
{
    return tsearch(key, &tree->root, compare);
}

void *eu_tfind(const void *key, struct search_tree *tree, comparison_fn_t compare)
{
    return tfind(key, &tree->root, compare);
}

void *eu_tdelete(const void *key, struct search_tree *tree, comparison_fn_t compare)
{
    return tdelete(key, &tree->root, compare);
}

void eu_tdestroy(struct search_tree *tree, void (*free_key)(void *))
{
    tdestroy(tree->root, free_key);
}
