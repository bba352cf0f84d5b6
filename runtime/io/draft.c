/* A draft is written in its target's folder, synced, and renamed over the target. Where the file system
 * allows, it has no name until it is whole, so that even a killed process leaves nothing behind.
 *
 * The functions that return a bool leave the cause of a failure in errno. */
#include "runtime/io/draft.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40, NEW_FILE_MODE = 0666 };

static neap_status refuse(const draft *d) {
    return neap_fail(NEAP_IO, "'%.400s' cannot be written: %s", d->path,
                     errno == ENOENT ? "its folder does not exist" : strerror(errno));
}

/* The path of `name` as seen from the folder of `file`, which `out` may be. */
static bool path_beside(const char *file, const char *name, char *out) {
    const char *slash = strrchr(file, '/');
    const size_t folder = slash && name[0] != '/' ? slash + 1 - file : 0, length = strlen(name);
    if (folder + length >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    memmove(out, file, folder);
    memcpy(out + folder, name, length + 1);
    return true;
}

/* Not realpath, because the last link may point to a file that does not exist yet. */
static bool follow_links(draft *d) {
    char link[PATH_MAX];
    const char *next = d->path;
    for (int links = 0; links <= MOST_LINKS; links++, next = link) {
        if (!path_beside(d->target, next, d->target))
            return false;
        const ssize_t length = readlink(d->target, link, sizeof link - 1);
        if (length < 0)
            return errno == EINVAL || errno == ENOENT;
        link[length] = 0;
    }
    errno = ELOOP;
    return false;
}

static int open_folder(const draft *d, int flags, mode_t mode) {
    char folder[PATH_MAX];
    return path_beside(d->target, ".", folder) ? open(folder, flags | O_CLOEXEC, mode) : -1;
}

/* Names the open draft, or creates it if there is none. */
static bool take_name(draft *d, mode_t mode) {
    static atomic_uint drafts;
    char name[64], opened[64];
    (void)snprintf(opened, sizeof opened, "/proc/self/fd/%d", d->descriptor);
    for (errno = EEXIST; errno == EEXIST;) {
        (void)snprintf(name, sizeof name, ".neap-%d-%u.tmp", (int)getpid(), drafts++);
        if (!path_beside(d->target, name, d->own))
            break;
        if (d->descriptor >= 0) {
            if (linkat(AT_FDCWD, opened, AT_FDCWD, d->own, AT_SYMLINK_FOLLOW) == 0)
                return true;
        } else if ((d->descriptor = open(d->own, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode)) >= 0) {
            return true;
        }
    }
    d->own[0] = 0;
    return false;
}

static bool create(draft *d, mode_t mode) {
    if (access("/proc/self/fd", X_OK) == 0)
        d->descriptor = open_folder(d, O_TMPFILE | O_WRONLY, mode);
    return d->descriptor >= 0 || take_name(d, mode);
}

/* As far as it may: only root can give a file away, and some file systems have no permissions. */
static void inherit(const draft *d, const struct stat *old) {
    const bool same_group = fchown(d->descriptor, old->st_uid, old->st_gid) == 0 ||
                            fchown(d->descriptor, (uid_t)-1, old->st_gid) == 0;
    fchmod(d->descriptor, old->st_mode & (S_IRWXU | S_IRWXO | (same_group ? S_IRWXG : 0)));
}

static bool start(draft *d) {
    struct stat old;
    if (stat(d->path, &old) != 0)
        return errno == ENOENT && follow_links(d) && create(d, NEW_FILE_MODE);
    d->in_place = !S_ISREG(old.st_mode);
    if (d->in_place)
        return (d->descriptor = open(d->path, O_WRONLY | O_CLOEXEC)) >= 0;
    /* A rename would not ask whether the old file is read-only. */
    if (faccessat(AT_FDCWD, d->path, W_OK, AT_EACCESS) != 0 || !follow_links(d) ||
        !create(d, S_IRUSR | S_IWUSR))
        return false;
    inherit(d, &old);
    return true;
}

neap_status draft_start(draft *d, const char *path) {
    *d = (draft){.path = path, .descriptor = -1};
    if (!path[0])
        return neap_fail(NEAP_INVALID, "the path is empty");
    return start(d) ? NEAP_OK : refuse(d);
}

static bool write_all(int descriptor, const char *bytes, int64_t count) {
    for (int64_t done = 0; done < count;) {
        const ssize_t written = write(descriptor, bytes + done, count - done);
        if (written >= 0)
            done += written;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

/* A write past the limit on file sizes, or to a closed pipe, also sends this thread a fatal signal. It is
 * held back and then dropped, which leaves the host's handlers alone. */
neap_status draft_write(draft *d, const void *bytes, int64_t count) {
    sigset_t fatal, before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGXFSZ);
    sigaddset(&fatal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    const neap_status status = write_all(d->descriptor, bytes, count) ? NEAP_OK : refuse(d);
    if (status)
        sigtimedwait(&fatal, nullptr, &(struct timespec){});
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return status;
}

static bool put_in_place(draft *d) {
    if (fsync(d->descriptor) != 0 || (!d->own[0] && !take_name(d, 0)) || rename(d->own, d->target) != 0)
        return false;
    /* This makes the rename outlast a power cut. The old file is gone by now, so it is too late to fail. */
    const int folder = open_folder(d, O_RDONLY | O_DIRECTORY, 0);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return true;
}

neap_status draft_finish(draft *d, neap_status status) {
    if (!status && !d->in_place && !put_in_place(d))
        status = refuse(d);
    if (d->descriptor >= 0)
        close(d->descriptor);
    if (status && d->own[0])
        unlink(d->own);
    return status;
}
