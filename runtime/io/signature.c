/* The first bytes of the files that people mistake for one another. */
#include "runtime/io/signature.h"

#define PICKLE \
    "a Python pickle, as old PyTorch checkpoints are, which can hold code; convert it to safetensors in " \
    "Python"
#define WEB_PAGE "a web page; download the raw file instead"
#define UTF16 "UTF-16 or UTF-32 text; neap reads text only as UTF-8"

static const struct {
    int offset;
    const char *bytes, *meaning;
} signatures[] = {
    {0, LFS_MAGIC, "a Git LFS pointer; fetch the real file with git lfs pull"},
    {0, "PK\3\4",
     "a zip archive, as a PyTorch checkpoint, an .npz or a spreadsheet is; unpack it, or convert it with the "
     "program that wrote it"},
    {0, NPY_MAGIC, "a NumPy array; use load_npy"},
    {8, "{\"", "a safetensors file; use load"},
    {0, "\x80\2", PICKLE},
    {0, "\x80\3", PICKLE},
    {0, "\x80\4", PICKLE},
    {0, "\x80\5", PICKLE},
    {0, "\x1f\x8b", "compressed with gzip; unpack it first"},
    {0, "GGUF", "a GGUF model; get its safetensors version"},
    {0, "\x89HDF", "an HDF5 file; convert it in Python"},
    {0, "<!DOCTYPE", WEB_PAGE},
    {0, "<!doctype", WEB_PAGE},
    {0, "<html", WEB_PAGE},
    {0, "\xff\xfe", UTF16},
    {0, "\xfe\xff", UTF16},
};

neap_status refuse_format(const source *from, const char *wanted, const char *reason) {
    char start[64] = "";
    TRY(source_read(from, 0, min_i64(from->size, sizeof start), start));
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++)
        if (memcmp(start + signatures[i].offset, signatures[i].bytes, strlen(signatures[i].bytes)) == 0)
            return damaged(from, "is not %s: it is %s", wanted, signatures[i].meaning);
    return damaged(from, "is not %s: %s", wanted, from->size ? reason : "it is empty");
}
