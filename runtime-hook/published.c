#include "runtime-hook/published.h"

struct published published;
