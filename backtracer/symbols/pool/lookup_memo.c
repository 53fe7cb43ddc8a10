#include "backtracer/symbols/pool/lookup_memo.h"

#include "backtracer/base/alloc.h"

enum key_kind {
    KEY_IMAGE, /* the notes about its files */
    KEY_ADDRESS,
    KEY_NODE,
    KEY_QUESTION,
    KEY_REQUEST,
};

struct kept {
    size_t size;
    char records[];
};

void lookup_memo_deinit(struct lookup_memo *memo)
{
    byte_table_deinit(&memo->records);
    buffer_deinit(&memo->key);
    *memo = (struct lookup_memo){0};
}

static void add_text(struct lookup_memo *memo, const char *text)
{
    buffer_append(&memo->key, text ? text : "", text ? strlen(text) + 1 : 1);
}

static void add_number(struct lookup_memo *memo, uint64_t number)
{
    buffer_append(&memo->key, &number, sizeof number);
}

static void set_key(struct lookup_memo *memo, const struct report_image *image, enum key_kind kind,
                    uint64_t number, const char *text)
{
    buffer_truncate(&memo->key, 0);
    add_text(memo, image->build_id);
    add_text(memo, image->path);
    add_number(memo, kind);
    add_number(memo, number);
    add_text(memo, text);
}

static void set_node_key(struct lookup_memo *memo, const struct report_image *image,
                         const struct call_target *target)
{
    set_key(memo, image, KEY_NODE, target->address, target->name);
    add_number(memo, target->kind);
}

static void set_request_key(struct lookup_memo *memo, const struct report_image *image,
                            const struct results_recipient *recipient)
{
    set_key(memo, image, KEY_REQUEST, 0, recipient->question ? recipient->question->lead_up : NULL);
    for (size_t i = 0; i < recipient->site_count; i++)
        add_number(memo, site_lookup_offset(recipient->sites[i]));
}

static const struct kept *find(const struct lookup_memo *memo)
{
    return byte_table_get(&memo->records, memo->key.bytes, memo->key.length);
}

/* False if nothing is kept under the key. */
static bool replay(const struct lookup_memo *memo, struct results_recipient *recipient)
{
    const struct kept *kept = find(memo);
    if (kept)
        results_replay(reader_over(kept->records, kept->size), recipient);
    return kept;
}

static void keep(struct lookup_memo *memo, const struct buffer *records)
{
    if (find(memo))
        return;
    struct kept *kept = byte_table_put(&memo->records, memo->key.bytes, memo->key.length,
                                       sizeof *kept + records->length);
    kept->size = records->length;
    memcpy(kept->records, buffer_text(records), records->length);
}

static void recall_node(struct lookup_memo *memo, const struct report_image *image,
                        struct results_recipient *recipient, const struct call_target *target)
{
    set_node_key(memo, image, target);
    replay(memo, recipient);
}

/* As a worker sends them: with each node, those that its jumps lead to. New ones come first. */
static void recall_jumps(struct lookup_memo *memo, const struct report_image *image,
                         struct results_recipient *recipient)
{
    for (struct call_node *done = NULL, *first; (first = recipient->nodes) != done; done = first) {
        for (const struct call_node *node = first; node != done; node = node->next) {
            for (size_t i = 0; i < node->jump_count; i++) {
                if (!call_node_find(recipient->nodes, &node->jumps[i].target))
                    recall_node(memo, image, recipient, &node->jumps[i].target);
            }
        }
    }
}

void lookup_memo_recall_nodes(struct lookup_memo *memo, const struct report_image *image,
                              struct results_recipient *recipient)
{
    for (const struct call_node *node = recipient->nodes; node; node = node->next) {
        if (node->is_wanted)
            recall_node(memo, image, recipient, &node->target);
    }
    recall_jumps(memo, image, recipient);
}

static void recall_sites(struct lookup_memo *memo, const struct report_image *image,
                         struct results_recipient *recipient)
{
    size_t left = 0;
    for (size_t i = 0; i < recipient->site_count; i++) {
        struct site *site = recipient->sites[i];
        set_key(memo, image, KEY_ADDRESS, site_lookup_offset(site), NULL);
        if (!replay(memo, &(struct results_recipient){recipient->report, &site, 1}))
            recipient->sites[left++] = site;
        else if (site->facts && call_target_is_known(&site->facts->target))
            recall_node(memo, image, recipient, &site->facts->target);
    }
    recipient->site_count = left;
    recall_jumps(memo, image, recipient);
}

bool lookup_memo_recall(struct lookup_memo *memo, const struct report_image *image,
                        struct results_recipient *recipient)
{
    if (recipient->question) {
        set_key(memo, image, KEY_QUESTION, 0, recipient->question->lead_up);
        if (replay(memo, recipient))
            recipient->question = NULL;
    }
    /* A question is answered from the DWARF that the addresses open. */
    if (!recipient->question)
        recall_sites(memo, image, recipient);
    if (recipient->site_count)
        set_request_key(memo, image, recipient);
    else
        set_key(memo, image, KEY_IMAGE, 0, NULL);
    return replay(memo, recipient);
}

static void add_record(struct buffer *into, struct record_header header, struct reader payload)
{
    buffer_append(into, &header, sizeof header);
    if (payload.left)
        buffer_append(into, payload.at, payload.left);
}

static bool must_stay_whole(const struct results_recipient *recipient)
{
    struct reader rest = reader_over(recipient->transcript.bytes, recipient->transcript.length);
    struct record_header header;
    bool is_named = false;
    for (struct reader payload; results_next(&rest, &header, &payload);) {
        is_named |= header.type == RECORD_PROGRESS;
        if (is_named && header.type == RECORD_NOTE)
            return true;
    }
    return recipient->progress != PROGRESS_FINISHED;
}

static void keep_whole(struct lookup_memo *memo, const struct report_image *image,
                       const struct results_recipient *recipient)
{
    /* A worker that died has not said so. */
    AUTO_BUFFER struct buffer records = {0};
    buffer_append(&records, buffer_text(&recipient->transcript), recipient->transcript.length);
    add_record(&records, (struct record_header){RECORD_PROGRESS, recipient->progress},
               (struct reader){0});
    set_request_key(memo, image, recipient);
    keep(memo, &records);
}

static void keep_parts(struct lookup_memo *memo, const struct report_image *image,
                       const struct results_recipient *recipient)
{
    AUTO_FREE struct buffer *by_site = alloc_zeroed(recipient->site_count, sizeof *by_site);
    AUTO_BUFFER struct buffer answer = {0}, about_image = {0};
    struct reader rest = reader_over(recipient->transcript.bytes, recipient->transcript.length);
    struct record_header header;
    for (struct reader payload; results_next(&rest, &header, &payload);) {
        if (header.type == RECORD_CALLS || header.type == RECORD_FACTS)
            add_record(&by_site[header.subject],
                       (struct record_header){header.type, 0, header.size}, payload);
        else if (header.type != RECORD_NODE)
            add_record(header.type == RECORD_ANSWER ? &answer : &about_image, header, payload);
    }
    set_key(memo, image, KEY_IMAGE, 0, NULL);
    keep(memo, &about_image);
    if (recipient->question) {
        set_key(memo, image, KEY_QUESTION, 0, recipient->question->lead_up);
        keep(memo, &answer);
    }
    for (size_t i = 0; i < recipient->site_count; i++) {
        set_key(memo, image, KEY_ADDRESS, site_lookup_offset(recipient->sites[i]), NULL);
        keep(memo, &by_site[i]);
        buffer_deinit(&by_site[i]);
    }
}

static void keep_nodes(struct lookup_memo *memo, const struct report_image *image,
                       const struct buffer *transcript)
{
    CLEANUP(arena_deinit) struct arena arena = {0};
    struct reader rest = reader_over(transcript->bytes, transcript->length);
    struct record_header header;
    for (struct reader payload; results_next(&rest, &header, &payload);) {
        if (header.type != RECORD_NODE)
            continue;
        AUTO_BUFFER struct buffer record = {0};
        add_record(&record, header, payload);
        struct call_node node = call_node_read(&payload, &arena);
        set_node_key(memo, image, &node.target);
        keep(memo, &record);
    }
}

void lookup_memo_keep(struct lookup_memo *memo, const struct report_image *image,
                      const struct results_recipient *recipient, bool is_follow_up)
{
    keep_nodes(memo, image, &recipient->transcript);
    if (!is_follow_up) {
        if (must_stay_whole(recipient))
            keep_whole(memo, image, recipient);
        else
            keep_parts(memo, image, recipient);
        return;
    }
    /* What a worker has no answer to, the next would have none to either. */
    for (const struct call_node *node = recipient->nodes; node; node = node->next) {
        if (!node->is_wanted)
            continue;
        struct results unknown = {.fd = -1};
        results_add_node(&unknown, node);
        set_node_key(memo, image, &node->target);
        keep(memo, &unknown.bytes);
        buffer_deinit(&unknown.bytes);
    }
}
