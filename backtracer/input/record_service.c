#include "backtracer/input/record_service.h"

#include <regex.h>
#include <string.h>

#include "backtracer/base/alloc.h"

/* Best first: a pod's name changes with each deployment. */
static const char *const service_fields[] = {
    "container_name",
    "containerName",
    "ContainerName",
    "CONTAINER_NAME",
    "_container_name",
    "k8s.container.name",
    "container.name",
    "container",
    "pod_name",
    "podName",
    "PodName",
    "k8s.pod.name",
    "pod.name",
    "pod",
    "_SYSTEMD_USER_UNIT",
    "_SYSTEMD_UNIT",
    "SYSTEMD_UNIT",
    "systemd.unit",
    "unit",
};
static const char *const field_groups[] = {
    "kubernetes", "resource", "resources", "labels", "attributes", "attrs", "stream",
};

/* A dotted name may be one key, or a path of keys. */
static const char *look_up(struct json *object, const char *name)
{
    const char *text = json_string_of(object, name), *dot = strchr(name, '.');
    if (!text && dot) {
        AUTO_FREE char *first = alloc_check(strndup(name, (size_t)(dot - name)));
        text = json_string_of(json_member(object, first, JSON_IS_OBJECT), dot + 1);
    }
    for (size_t i = 0; !text && i < sizeof field_groups / sizeof *field_groups; i++) {
        struct json *group = json_member(object, field_groups[i], JSON_IS_OBJECT);
        text = group ? look_up(group, name) : NULL;
    }
    return text;
}

const char *record_service_in(struct json *record)
{
    for (size_t i = 0; i < sizeof service_fields / sizeof *service_fields; i++) {
        const char *name = look_up(record, service_fields[i]);
        name = name && *name == '/' ? name + 1 : name; /* as Docker's API has it */
        if (name && *name)
            return name;
    }
    return NULL;
}

size_t record_service_rank(const char *name)
{
    for (size_t i = 0; i < sizeof service_fields / sizeof *service_fields; i++) {
        for (const char *tail = name; tail; tail = strchr(tail, '.')) {
            tail += *tail == '.';
            if (strcasecmp(tail, service_fields[i]) == 0)
                return i;
        }
    }
    return SIZE_MAX;
}

/* Past a value, which may be quoted. */
static const char *skip_value(const char *at)
{
    if (*at != '"')
        return at + strcspn(at, " {");
    for (at++; *at && *at != '"'; at++)
        at += *at == '\\' && at[1];
    return at + (*at == '"');
}

char *record_service_in_logfmt(const char *line)
{
    char *best = NULL;
    size_t best_rank = SIZE_MAX;
    /* A bare brace starts JSON, whose strings are not fields. */
    while (*line && *line != '{') {
        size_t length = strcspn(line, " ={\"");
        if (line[length] != '=') {
            line = skip_value(line + length);
            line += *line == ' ';
            continue;
        }
        AUTO_FREE char *key = alloc_check(strndup(line, length));
        const char *value = line + length + 1;
        line = skip_value(value);
        value += *value == '"';
        size_t rank = record_service_rank(key), value_length = strcspn(value, " \"{");
        if (rank < best_rank && value_length) {
            free(best);
            best = alloc_check(strndup(value, value_length));
            best_rank = rank;
        }
    }
    return best;
}

size_t record_service_stem(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && dot > name && strcmp(dot, ".service") == 0 ? (size_t)(dot - name) : strlen(name);
}

char *record_service_of_file(const char *path)
{
    /* NAMESPACE_POD_UID/CONTAINER/0.log, and the link POD_NAMESPACE_CONTAINER-ID.log. */
    static const char *const patterns[] = {
        "_[^/_]+_[0-9a-f-]{32,36}/([^/]+)/[0-9]+\\.log[^/]*$",
        "_[^/_]+_([^/_]+)-[0-9a-f]{64}\\.log[^/]*$",
    };
    char *name = NULL;
    if (!strchr(path, '_') || !strstr(path, ".log"))
        return NULL;
    for (size_t i = 0; !name && i < sizeof patterns / sizeof *patterns; i++) {
        regex_t pattern;
        regmatch_t parts[2];
        if (regcomp(&pattern, patterns[i], REG_EXTENDED) != 0)
            continue;
        if (regexec(&pattern, path, 2, parts, 0) == 0)
            name = alloc_format("%.*s", parts[1].rm_eo - parts[1].rm_so, path + parts[1].rm_so);
        regfree(&pattern);
    }
    return name;
}
