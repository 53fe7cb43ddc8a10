/*
 * libcurl, loaded when `inquest send` starts. It brings some thirty libraries with it, which no
 * crash and no other command should wait for. The bundle has its own libcurl_load().
 */
#pragma once

#include <curl/curl.h>

#define LIBCURL_FUNCTIONS(X)                                                                       \
    X(easy_cleanup);                                                                               \
    X(easy_getinfo);                                                                               \
    X(easy_init);                                                                                  \
    X(easy_perform);                                                                               \
    X(easy_setopt);                                                                                \
    X(easy_strerror);                                                                              \
    X(easy_unescape);                                                                              \
    X(free);                                                                                       \
    X(getdate);                                                                                    \
    X(slist_append);                                                                               \
    X(slist_free_all);                                                                             \
    X(url);                                                                                        \
    X(url_cleanup);                                                                                \
    X(url_get);                                                                                    \
    X(url_set)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares a name */
#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *name

struct libcurl {
    LIBCURL_FUNCTIONS(LIBCURL_MEMBER);
};

/* NULL, after a complaint that says what to do, if it cannot be loaded. */
const struct libcurl *libcurl_load(void);
