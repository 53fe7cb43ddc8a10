/* The file that an image was loaded from. Names from the wrong file are worse than none. */
#pragma once

#include "backtracer/target/memory/image.h"
#include "backtracer/target/target.h"

/* A descriptor that the image owns, verified against memory, or -1 if there is none to be had. */
int image_file(struct image *image, struct target *target);
