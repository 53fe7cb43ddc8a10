#include "backtracer/input/line_prefix.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "backtracer/input/record_service.h"

static void copy(char *into, const char *start, const char *end)
{
    *(char *)mempcpy(into, start, (size_t)(end - start)) = '\0';
}

static const char *skip_name(const char *text)
{
    while (isalnum((unsigned char)*text) || (*text && strchr("_.-@", *text)))
        text++;
    return text;
}

/* docker compose logs: "web-1  | ". */
static const char *read_compose(struct line_prefix *prefix, const char *head)
{
    const char *end = skip_name(head), *bar = end + strspn(end, " ");
    if (end == head || bar == end || *bar != '|' || (bar[1] && bar[1] != ' ') ||
        !isalpha((unsigned char)*head))
        return NULL;
    copy(prefix->writer, head, end);
    copy(prefix->service, head, end);
    return bar + 1 + (bar[1] == ' ');
}

/* kubectl logs --prefix: "[pod/POD/CONTAINER] ". */
static const char *read_kubectl(struct line_prefix *prefix, const char *head)
{
    const char *end = strncmp(head, "[pod/", strlen("[pod/")) == 0 ? strstr(head, "] ") : NULL;
    if (!end)
        return NULL;
    copy(prefix->writer, head, end);
    copy(prefix->service, (const char *)memrchr(head, '/', (size_t)(end - head)) + 1, end);
    return end + strlen("] ");
}

/* syslog and journalctl's short forms: "TIME HOST NAME[PID]: ". NAME is a unit under with-unit. */
static const char *read_syslog(struct line_prefix *prefix, const char *head)
{
    const char *end = strstr(head, "]: "), *pid = end;
    while (pid && pid > head && isdigit((unsigned char)pid[-1]))
        pid--;
    if (pid == end || pid == head || *--pid != '[')
        return NULL;
    const char *name = pid;
    while (name > head && name[-1] != ' ')
        name--;
    copy(prefix->writer, name, end);
    copy(prefix->tag, name, pid);
    if (record_service_stem(prefix->tag) < (size_t)(pid - name))
        copy(prefix->service, name, pid);
    return end + strlen("]: ");
}

void line_prefix_read(struct line_prefix *prefix, const char *line)
{
    /* A prefix ends before any JSON begins. Colours are no part of a name. */
    char head[LINE_PREFIX_MAX] = "";
    size_t ends[LINE_PREFIX_MAX], length = 0;
    for (size_t at = 0;
         line[at] && line[at] != '{' && line[at] != '"' && length < sizeof head - 1;) {
        if (line[at] == '\033' && line[at + 1] == '[') {
            at += strlen("\033[");
            at += strspn(line + at, "0123456789;");
            at += isalpha((unsigned char)line[at]) != 0;
        } else {
            head[length++] = line[at++];
        }
        ends[length] = at;
    }
    head[length] = *prefix->writer = *prefix->service = *prefix->tag = '\0';
    const char *end = read_compose(prefix, head);
    end = end ? end : read_kubectl(prefix, head);
    end = end ? end : read_syslog(prefix, head);
    prefix->length = end ? ends[end - head] : 0;
}

size_t line_prefix_time_length(const char *text)
{
    static const char shape[] = "0000-00-00T00:00:00";
    for (size_t i = 0; shape[i]; i++) {
        if (shape[i] == '0' ? !isdigit((unsigned char)text[i]) : text[i] != shape[i])
            return 0;
    }
    size_t length = strspn(text, "0123456789-T:.Z+");
    return text[length] == ' ' ? length + 1 : 0;
}

const char *line_prefix_skip(const char *margin, const char *line)
{
    static const char digits[] = "0123456789";
    while (*margin) {
        if (isdigit((unsigned char)*margin) && isdigit((unsigned char)*line)) {
            margin += strspn(margin, digits);
            line += strspn(line, digits);
        } else if (*margin++ != *line++) {
            return NULL;
        }
    }
    return line;
}
