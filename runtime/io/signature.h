/* Names a file that was given to the wrong reader. */
#ifndef NEAP_IO_SIGNATURE_H
#define NEAP_IO_SIGNATURE_H

#include "runtime/io/source.h"

#define NPY_MAGIC "\x93NUMPY"
#define LFS_MAGIC "version https://git-lfs"

/* Always fails: the source is not `wanted`. The message says what it is, or gives `reason` if that is
 * unknown. */
neap_status refuse_format(const source *from, const char *wanted, const char *reason);

#endif
