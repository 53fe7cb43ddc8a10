/* The file behind an image. Names from the wrong file are worse than none, so it is verified. */
#pragma once

#include "backtracer/target/memory/image.h"
#include "backtracer/target/target.h"

/* A descriptor that the image owns, or -1 if the file that was loaded cannot be had. */
int image_file(struct image *image, struct target *target);
