/*
 * What workers have said in one run over many stored reports, so that none is asked twice.
 *
 * It keeps their records (results.h) and applies them again, so a report cannot tell the memo from
 * a worker. An image is known by its build ID and its path, since the search for files uses both.
 * Records are kept by address, by call target and by question. But a note about the DWARF does not
 * say which address met the trouble, so a lookup that has one, or that failed, is kept whole and
 * answers only the same request.
 */
#pragma once

#include "backtracer/base/byte_table.h"
#include "backtracer/symbols/results.h"

/* A zeroed memo is empty and ready. It serves one set of symbol_settings. */
struct lookup_memo {
    struct byte_table records;
    struct buffer key;
};

/* Leaves it empty and ready. */
void lookup_memo_deinit(struct lookup_memo *memo);

/*
 * Applies what is known, and takes the sites and the question that it settles from `recipient`.
 * True if no worker is needed; the recipient's progress then says how the lookup ended.
 */
bool lookup_memo_recall(struct lookup_memo *memo, const struct report_image *image,
                        struct results_recipient *recipient);

/* Answers those of the recipient's wanted nodes that are known. */
void lookup_memo_recall_nodes(struct lookup_memo *memo, const struct report_image *image,
                              struct results_recipient *recipient);

/* Learns from the recipient's transcript, once its worker has ended. */
void lookup_memo_keep(struct lookup_memo *memo, const struct report_image *image,
                      const struct results_recipient *recipient, bool is_follow_up);
