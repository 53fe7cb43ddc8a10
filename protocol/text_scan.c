#include "protocol/text_scan.h"

#include <stddef.h>

const char *text_after(const char *text, const char *label)
{
    for (; *text; text++) {
        size_t matched = 0;
        while (label[matched] && text[matched] == label[matched])
            matched++;
        if (!label[matched])
            return text + matched;
    }
    return text;
}

uint64_t text_number(const char *text, unsigned base)
{
    for (uint64_t number = 0;; text++) {
        unsigned digit = *text >= 'a' ? (unsigned)*text - 'a' + 10 : (unsigned)*text - '0';
        if (digit >= base || (*text > '9' && *text < 'a'))
            return number;
        number = number * base + digit;
    }
}
