#include "backtracer/cli/dump/earlier.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "backtracer/cli/flags.h"
#include "backtracer/input/saved_heap.h"
#include "backtracer/report/heap/growth.h"
#include "backtracer/report/json/report_json.h"

bool earlier_read(struct earlier *earlier, const char *path)
{
    bool is_piped = strcmp(path, "-") == 0;
    AUTO_CLOSE int fd = is_piped ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && !is_piped) {
        complain("cannot read %s: %s; --since takes a file from 'inquest heap --format=json'", path,
                 strerror(errno));
        return false;
    }
    AUTO_BUFFER struct buffer problem = {0};
    earlier->tree = saved_heap_read(is_piped ? STDIN_FILENO : fd, &problem);
    const char *damage =
        earlier->tree ? report_read(&earlier->report, earlier->tree) : buffer_text(&problem);
    if (!damage)
        damage = heap_growth_check(&earlier->report);
    if (damage)
        complain("%s %s", is_piped ? "standard input" : path, damage);
    return !damage;
}

void earlier_deinit(struct earlier *earlier)
{
    report_deinit(&earlier->report);
    json_tree_free(earlier->tree);
}
