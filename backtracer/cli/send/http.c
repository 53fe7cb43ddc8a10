#include "backtracer/cli/send/http.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "backtracer/base/alloc.h"
#include "protocol/version.h"

enum {
    REPLY_MAX = 64 * 1024
};

/* Past the limit it ends the transfer, whose status we have by then. */
static size_t on_body(char *bytes, size_t one, size_t size, void *argument)
{
    (void)one;
    struct reply *reply = argument;
    if (reply->body.length > REPLY_MAX)
        return 0;
    buffer_append(&reply->body, bytes, size);
    return size;
}

static const char *after(const char *text, const char *start)
{
    return text && strncasecmp(text, start, strlen(start)) == 0 ? text + strlen(start) : NULL;
}

/* Not CURLINFO_RETRY_AFTER, which gives 0 alike for now, for nonsense and for too long a time. */
static void read_retry_after(const struct http *http, const char *when)
{
    struct reply *reply = http->reply;
    when += strspn(when, " \t");
    bool is_number = isdigit((unsigned char)*when);
    time_t date = is_number ? -1 : http->curl->getdate(when, NULL);
    reply->has_retry_after = is_number || date >= 0;
    reply->retry_after = is_number ? strtod(when, NULL) : difftime(date, time(NULL));
}

static size_t on_header(char *bytes, size_t one, size_t size, void *argument)
{
    (void)one;
    const struct http *http = argument;
    struct reply *reply = http->reply;
    AUTO_FREE char *line = alloc_check(strndup(bytes, size));
    line[strcspn(line, "\r\n")] = '\0';
    const char *limits = after(line, "X-Sentry-Rate-Limits:");
    if (limits && reply->rate_limits.length < REPLY_MAX)
        buffer_format(&reply->rate_limits, "%s,", limits);
    const char *when = after(line, "Retry-After:");
    if (when)
        read_retry_after(http, when);
    return size;
}

static int on_progress(void *stop, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                       curl_off_t sent)
{
    (void)to_receive;
    (void)received;
    (void)to_send;
    (void)sent;
    return stop_is_due(stop);
}

void http_init(struct http *http, const struct tracker *tracker, struct stop *stop)
{
    const struct libcurl *curl = tracker->curl;
    CURL *handle = alloc_check(curl->easy_init());
    *http = (struct http){curl, handle};
    curl->easy_setopt(handle, CURLOPT_URL, tracker->url);
    curl->easy_setopt(handle, CURLOPT_HTTPHEADER, tracker->headers);
    curl->easy_setopt(handle, CURLOPT_USERAGENT, "inquest/" INQUEST_VERSION);
    curl->easy_setopt(handle, CURLOPT_ACCEPT_ENCODING, "");
    curl->easy_setopt(handle, CURLOPT_TIMEOUT_MS, tracker->timeout_ms);
    curl->easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl->easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl->easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl->easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl->easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl->easy_setopt(handle, CURLOPT_XFERINFODATA, stop);
    curl->easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    curl->easy_setopt(handle, CURLOPT_SSLCERT, tracker->client_certificate);
    curl->easy_setopt(handle, CURLOPT_SSLKEY, tracker->client_key);
    /* Authorities that are given take the place of the system's. */
    if (tracker->authorities || tracker->authority_directory) {
        curl->easy_setopt(handle, CURLOPT_CAINFO, tracker->authorities);
        curl->easy_setopt(handle, CURLOPT_CAPATH, tracker->authority_directory);
    }
}

void http_deinit(struct http *http)
{
    http->curl->easy_cleanup(http->handle);
}

static const char *advice_for(CURLcode code)
{
    switch (code) {
    case CURLE_PEER_FAILED_VERIFICATION:
        return "; the certificate must be for that host, from an authority that the system or "
               "SSL_CERT_FILE has";
    case CURLE_SSL_CACERT_BADFILE:
        return "; install ca-certificates, or check the variable that names the authorities";
    case CURLE_SSL_CERTPROBLEM:
        return "; check the client's certificate and key";
    case CURLE_UNSUPPORTED_PROTOCOL:
        return "; it does not speak HTTP. A collector's HTTP port is usually 4318";
    default:
        return NULL;
    }
}

/* libcurl's own account of a failure may quote the address. */
static void describe_failure(struct http *http, CURLcode code, struct reply *reply)
{
    long error = 0;
    if (code == CURLE_COULDNT_CONNECT)
        http->curl->easy_getinfo(http->handle, CURLINFO_OS_ERRNO, &error);
    const char *advice = advice_for(code);
    snprintf(http->failure, sizeof http->failure, "%s%s%s%s",
             code == CURLE_ABORTED_BY_CALLBACK ? "no answer came before the stop"
                                               : http->curl->easy_strerror(code),
             error ? ": " : "", error ? strerror((int)error) : "", advice ? advice : "");
    reply->status = 0;
    reply->failure = http->failure;
    reply->is_our_failure = advice != NULL;
}

struct reply http_post(struct http *http, const struct buffer *body)
{
    const struct libcurl *curl = http->curl;
    struct reply reply = {0};
    curl->easy_setopt(http->handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body->length);
    curl->easy_setopt(http->handle, CURLOPT_POSTFIELDS, body->bytes);
    curl->easy_setopt(http->handle, CURLOPT_WRITEDATA, &reply);
    curl->easy_setopt(http->handle, CURLOPT_HEADERDATA, http);
    http->reply = &reply;
    CURLcode code = curl->easy_perform(http->handle);
    http->reply = NULL;

    const char *type = NULL;
    curl->easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &reply.status);
    curl->easy_getinfo(http->handle, CURLINFO_CONTENT_TYPE, &type);
    /* Some frameworks call any answer HTML, even an empty one or JSON. */
    const char *text = buffer_text(&reply.body);
    reply.is_web_page = after(type, "text/html") && strchr(text, '<') && *text != '{';
    /* A status stands even if the rest of its answer was lost. */
    if (code != CURLE_OK && reply.status < 200)
        describe_failure(http, code, &reply);
    return reply;
}
