/* An entry is a gzip file of the image's size, the key and the image, so zlib's checksum finds any damage. It
 * appears whole, by a rename. When the folder is too full, the entries that were used longest ago go. */
#include "runtime/cuda/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "runtime/core/heap.h"

#define ENTRY_PREFIX "kernel-"

enum { MOST_BYTES = 128 << 20, LARGEST_IMAGE = 64 << 20 };

typedef struct path {
    char text[PATH_MAX];
} path;

uint64_t digest(uint64_t so_far, const char *text) {
    uint64_t hash = so_far ^ 0xcbf29ce484222325U;
    do
        hash = (hash ^ (uint8_t)*text) * 0x100000001b3U;
    while (*text++);
    return hash;
}

/* The XDG specification has a relative XDG_CACHE_HOME ignored. */
static bool entry_path(const char *key, const char *suffix, path *out) {
    const char *cache = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    const bool is_set = cache && cache[0] == '/';
    if (!is_set && !(home && home[0] == '/'))
        return false;
    return snprintf(out->text, sizeof out->text, "%s%s/neap/" ENTRY_PREFIX "%016" PRIx64 "%s",
                    is_set ? cache : home, is_set ? "" : "/.cache", digest(0, key), suffix) < PATH_MAX;
}

static image read_entry(gzFile file, const char *key) {
    const size_t key_size = strlen(key) + 1;
    uint64_t size;
    if (gzread(file, &size, sizeof size) != sizeof size || size > LARGEST_IMAGE)
        return (image){};
    /* Asking for a byte too many makes zlib read the checksum. */
    char *bytes = heap_alloc(key_size + size + 1, 1);
    int damage = Z_OK;
    const bool whole = bytes && gzfread(bytes, 1, key_size + size + 1, file) == key_size + size &&
                       gzerror(file, &damage) && damage == Z_OK && !gzdirect(file);
    if (whole && memcmp(bytes, key, key_size) == 0)
        return (image){memmove(bytes, bytes + key_size, size), size};
    free(bytes);
    return (image){};
}

image disk_cache_read(const char *key) {
    path entry;
    gzFile file = entry_path(key, "", &entry) ? gzopen(entry.text, "rbe") : nullptr;
    if (!file)
        return (image){};
    const image found = read_entry(file, key);
    gzclose(file);
    utimensat(AT_FDCWD, entry.text, nullptr, 0);
    return found;
}

typedef struct listed {
    char name[64];
    time_t used;
    off_t size;
} listed;

static int newest_first(const void *a, const void *b) {
    const time_t first = ((const listed *)a)->used, second = ((const listed *)b)->used;
    return (first < second) - (first > second);
}

// NOLINTBEGIN(clang-analyzer-unix.StdCLibraryFunctions): dirfd cannot fail on an open folder
/* What a killed writer left has the prefix too, and goes in its turn. */
static void evict(const char *folder_name) {
    DIR *folder = opendir(folder_name);
    if (!folder)
        return;
    listed *files = nullptr;
    size_t count = 0, capacity = 0;
    for (const struct dirent *file; (file = readdir(folder));) {
        struct stat facts;
        if (strncmp(file->d_name, ENTRY_PREFIX, strlen(ENTRY_PREFIX)) != 0 ||
            strlen(file->d_name) >= sizeof files->name ||
            fstatat(dirfd(folder), file->d_name, &facts, 0) != 0)
            continue;
        if (heap_reserve(&files, &capacity, count + 1, sizeof *files))
            break;
        files[count] = (listed){.used = facts.st_mtime, .size = facts.st_size};
        memcpy(files[count++].name, file->d_name, strlen(file->d_name));
    }
    if (files)
        qsort(files, count, sizeof *files, newest_first);
    int64_t total = 0;
    for (size_t i = 0; files && i < count; i++)
        if ((total += files[i].size) > MOST_BYTES)
            unlinkat(dirfd(folder), files[i].name, 0);
    free(files);
    closedir(folder);
}
// NOLINTEND(clang-analyzer-unix.StdCLibraryFunctions)

static void make_folders(path file) {
    for (char *slash = strchr(file.text + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        mkdir(file.text, 0700);
        *slash = '/';
    }
}

static bool write_entry(int descriptor, const char *key, image code) {
    gzFile file = gzdopen(descriptor, "wb1");
    if (!file) {
        close(descriptor);
        return false;
    }
    const uint64_t size = code.size;
    const bool written = gzfwrite(&size, sizeof size, 1, file) && gzfwrite(key, strlen(key) + 1, 1, file) &&
                         gzfwrite(code.bytes, code.size, 1, file);
    return gzclose(file) == Z_OK && written;
}

void disk_cache_write(const char *key, image code) {
    path entry, draft;
    if (code.size > LARGEST_IMAGE || !entry_path(key, "", &entry) || !entry_path(key, ".XXXXXX", &draft))
        return;
    make_folders(entry);
    const int descriptor = mkostemp(draft.text, O_CLOEXEC);
    if (descriptor < 0)
        return;
    if (!write_entry(descriptor, key, code) || rename(draft.text, entry.text) != 0)
        unlink(draft.text);
    *strrchr(entry.text, '/') = 0;
    evict(entry.text);
}
