#include "backtracer/cli/send/tracker.h"

#include <bsd/stdlib.h>
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>

#include "backtracer/base/alloc.h"
#include "backtracer/cli/command.h"
#include "protocol/version.h"

#define ALPHANUMERIC "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define OTLP_PREFIX "OTEL_EXPORTER_OTLP_"

enum {
    SENTRY_TIMEOUT_MS = 30000,
    OTLP_TIMEOUT_MS = 10000
};

/* An absent part is "". */
struct url {
    char *scheme, *user, *password, *host, *port, *path, *query;
};

/* An empty variable counts as unset. */
static char *variable(const char *name)
{
    char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *secret_variable(struct tracker *tracker, const char *name)
{
    char *value = variable(name);
    value = value ? secrets_take(&tracker->arena, value) : NULL;
    return value && *value ? value : NULL;
}

/* The variable for logs wins over that for all signals. */
static const char *otlp_name(struct tracker *tracker, const char *setting)
{
    const char *name = arena_format(&tracker->arena, OTLP_PREFIX "LOGS_%s", setting);
    return variable(name) ? name : arena_format(&tracker->arena, OTLP_PREFIX "%s", setting);
}

static bool is_made_of(const char *text, const char *alphabet)
{
    return *text && !text[strspn(text, alphabet)];
}

static char *adopt(struct tracker *tracker, char *from_curl)
{
    char *copy = arena_string(&tracker->arena, from_curl ? from_curl : "");
    tracker->curl->free(from_curl);
    return copy;
}

static char *part_of(struct tracker *tracker, CURLU *parsed, CURLUPart which)
{
    char *part = NULL;
    tracker->curl->url_get(parsed, which, &part, 0);
    return adopt(tracker, part);
}

static bool parse_url(struct tracker *tracker, const char *text, struct url *url)
{
    CURLU *parsed = alloc_check(tracker->curl->url());
    bool is_url = tracker->curl->url_set(parsed, CURLUPART_URL, text, 0) == CURLUE_OK;
    *url = (struct url){
        part_of(tracker, parsed, CURLUPART_SCHEME),   part_of(tracker, parsed, CURLUPART_USER),
        part_of(tracker, parsed, CURLUPART_PASSWORD), part_of(tracker, parsed, CURLUPART_HOST),
        part_of(tracker, parsed, CURLUPART_PORT),     part_of(tracker, parsed, CURLUPART_PATH),
        part_of(tracker, parsed, CURLUPART_QUERY),
    };
    tracker->curl->url_cleanup(parsed);
    secrets_add(&tracker->secrets, text);
    secrets_add(&tracker->secrets, url->user);
    secrets_add(&tracker->secrets, url->password);
    return is_url && (strcmp(url->scheme, "http") == 0 || strcmp(url->scheme, "https") == 0);
}

static void set_url(struct tracker *tracker, const struct url *url)
{
    tracker->place = arena_format(&tracker->arena, "%s%s%s%s", url->host, *url->port ? ":" : "",
                                  url->port, url->path);
    const char *login = *url->user || *url->password
                            ? arena_format(&tracker->arena, "%s:%s@", url->user, url->password)
                            : "";
    tracker->url = arena_format(&tracker->arena, "%s://%s%s%s%s", url->scheme, login,
                                tracker->place, *url->query ? "?" : "", url->query);
}

static void trim_slashes(char *path)
{
    for (size_t length = strlen(path); length && path[length - 1] == '/';)
        path[--length] = '\0';
}

/* "NAME;" is how libcurl spells an empty header. */
static void add_header(struct tracker *tracker, const char *name, const char *value)
{
    const char *line = arena_format(&tracker->arena, "%s%s%s", name, *value ? ": " : ";", value);
    tracker->headers = alloc_check(tracker->curl->slist_append(tracker->headers, line));
}

static const char *read_dsn(struct tracker *tracker, const char *dsn)
{
    struct url url;
    if (!parse_url(tracker, dsn, &url))
        return "it is not an http or https URL";
    if (!*url.user)
        return "it has no key";
    if (!is_made_of(url.user, ALPHANUMERIC "-_.") ||
        (*url.password && !is_made_of(url.password, ALPHANUMERIC "-_.")))
        return "its key has a character that no key has";
    trim_slashes(url.path);
    char *project = strrchr(url.path, '/');
    if (!project)
        return "it has no project";
    *project++ = '\0';

    add_header(tracker, "Content-Type", "application/x-sentry-envelope");
    add_header(tracker, "X-Sentry-Auth",
               arena_format(&tracker->arena,
                            "Sentry sentry_version=7, sentry_client=inquest/" INQUEST_VERSION
                            ", sentry_key=%s%s%s",
                            url.user, *url.password ? ", sentry_secret=" : "", url.password));
    url.path = arena_format(&tracker->arena, "%s/api/%s/envelope/", url.path, project);
    *url.user = *url.password = *url.query = '\0';
    set_url(tracker, &url);
    return NULL;
}

static const char *init_sentry(struct tracker *tracker, const char *dsn)
{
    tracker->format = FORMAT_SENTRY;
    tracker->name = "Sentry";
    tracker->timeout_ms = SENTRY_TIMEOUT_MS;
    const char *origin = dsn && *dsn ? "--sentry" : "SENTRY_DSN";
    if (!dsn || !*dsn)
        dsn = secret_variable(tracker, origin);
    if (!dsn)
        return "--sentry has no DSN, and SENTRY_DSN is not set";
    const char *problem = read_dsn(tracker, dsn);
    return problem ? arena_format(&tracker->arena,
                                  "%s is not a DSN such as https://KEY@HOST/PROJECT: %s", origin,
                                  problem)
                   : NULL;
}

/* NULL if it has a control character, with which a value could start another header. */
static const char *decode(struct tracker *tracker, char *text)
{
    int length = 0;
    char *decoded = alloc_check(
        tracker->curl->easy_unescape(NULL, secrets_take(&tracker->arena, text), 0, &length));
    bool is_text = true;
    for (int i = 0; i < length; i++)
        is_text &= decoded[i] == '\t' || !iscntrl((unsigned char)decoded[i]);
    const char *copy = adopt(tracker, decoded);
    return is_text ? copy : NULL;
}

static const char *read_otlp_headers(struct tracker *tracker)
{
    const char *origin = otlp_name(tracker, "HEADERS");
    char *rest = secret_variable(tracker, origin);
    size_t number = 1;
    for (char *item; (item = strsep(&rest, ",")); number++) {
        if (!item[strspn(item, " \t")])
            continue;
        const char *name = decode(tracker, strsep(&item, "="));
        const char *value = item ? decode(tracker, item) : NULL;
        if (!name || !value || !is_made_of(name, ALPHANUMERIC "!#$%&'*+-.^_`|~"))
            return arena_format(&tracker->arena, "item %zu of %s is not NAME=VALUE on one line",
                                number, origin);
        secrets_add(&tracker->secrets, value);
        /* The token of "Bearer TOKEN", however short. */
        secrets_add(&tracker->secrets, strchr(value, ' ') ? strrchr(value, ' ') + 1 : NULL);
        if (strcasecmp(name, "Content-Type") != 0)
            add_header(tracker, name, value);
    }
    add_header(tracker, "Content-Type", "application/json");
    return NULL;
}

/* OpenTelemetry's rule for a bad number is to warn and go on. */
static void read_otlp_timeout(struct tracker *tracker)
{
    const char *origin = otlp_name(tracker, "TIMEOUT");
    const char *problem = NULL;
    tracker->timeout_ms =
        variable(origin) ? (long)strtonum(variable(origin), 0, INT_MAX, &problem) : OTLP_TIMEOUT_MS;
    if (problem) {
        complain("warning: %s is not a number of milliseconds, and is ignored", origin);
        tracker->timeout_ms = OTLP_TIMEOUT_MS;
    }
}

static const char *read_otlp_path(struct tracker *tracker, const char *setting, const char **path)
{
    const char *origin = otlp_name(tracker, setting);
    if (!variable(origin))
        return NULL;
    *path = variable(origin);
    return access(*path, R_OK) == 0
               ? NULL
               : arena_format(&tracker->arena, "cannot read the file that %s names: %s", origin,
                              strerror(errno));
}

static const char *read_otlp_endpoint(struct tracker *tracker, const char *text)
{
    bool is_flag = text && *text;
    const char *origin = is_flag ? "--otlp" : otlp_name(tracker, "ENDPOINT");
    if (!is_flag && !(text = secret_variable(tracker, origin)))
        return "--otlp has no URL, and " OTLP_PREFIX "ENDPOINT is not set";
    const char *protocol = variable(otlp_name(tracker, "PROTOCOL"));
    if (!is_flag && protocol && strcasecmp(protocol, "grpc") == 0)
        return arena_format(&tracker->arena,
                            "%s is grpc, and only HTTP is spoken here; give the collector's HTTP "
                            "endpoint, usually on port 4318, as --otlp=URL",
                            otlp_name(tracker, "PROTOCOL"));
    struct url url;
    if (!parse_url(tracker, text, &url))
        return arena_format(&tracker->arena, "%s is not an http or https URL", origin);
    bool is_base = is_flag ? !*url.path || url.path[strlen(url.path) - 1] == '/'
                           : !variable(OTLP_PREFIX "LOGS_ENDPOINT");
    if (is_base) {
        trim_slashes(url.path);
        url.path = arena_format(&tracker->arena, "%s/v1/logs", url.path);
    }
    set_url(tracker, &url);
    return NULL;
}

static const char *init_otlp(struct tracker *tracker, const char *url)
{
    tracker->format = FORMAT_OTLP;
    tracker->name = "the OTLP endpoint";
    read_otlp_timeout(tracker);
    const char *problem = read_otlp_endpoint(tracker, url);
    if (!problem)
        problem = read_otlp_headers(tracker);
    if (!problem)
        problem = read_otlp_path(tracker, "CERTIFICATE", &tracker->authorities);
    if (!problem)
        problem = read_otlp_path(tracker, "CLIENT_CERTIFICATE", &tracker->client_certificate);
    return problem ? problem : read_otlp_path(tracker, "CLIENT_KEY", &tracker->client_key);
}

const char *tracker_init(struct tracker *tracker, const struct libcurl *curl, const char *dsn,
                         const char *url)
{
    /* The curl command reads these, and the library does not. */
    const char *authorities = variable("CURL_CA_BUNDLE");
    *tracker = (struct tracker){
        .curl = curl,
        .authorities = authorities ? authorities : variable("SSL_CERT_FILE"),
        .authority_directory = variable("SSL_CERT_DIR"),
    };
    /* Or libcurl asks leave to send a large body, and waits a second for it. */
    tracker->headers = alloc_check(curl->slist_append(NULL, "Expect:"));
    if (dsn && url)
        return "give --sentry or --otlp, not both; for two trackers, run the command twice";
    if (dsn || url)
        return dsn ? init_sentry(tracker, dsn) : init_otlp(tracker, url);

    const char *endpoint = otlp_name(tracker, "ENDPOINT");
    if (variable("SENTRY_DSN") && variable(endpoint))
        return arena_format(&tracker->arena,
                            "both SENTRY_DSN and %s are set; choose with --sentry or --otlp",
                            endpoint);
    if (variable("SENTRY_DSN"))
        return init_sentry(tracker, NULL);
    if (variable(endpoint))
        return init_otlp(tracker, NULL);
    return "no tracker: give --sentry=DSN or --otlp=URL, or set SENTRY_DSN or " OTLP_PREFIX
           "ENDPOINT";
}

void tracker_deinit(struct tracker *tracker)
{
    tracker->curl->slist_free_all(tracker->headers);
    secrets_deinit(&tracker->secrets);
    arena_deinit(&tracker->arena);
}
