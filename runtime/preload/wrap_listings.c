/* The calls that list directories. They wait for pending names, and so show the real ones. */
#include "preload/descriptors.h"
#include "preload/status.h"
#include "preload/wrap.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

typedef const char *text;

#define LISTS(at, path, type, name, parameters, arguments)                                         \
    BEFORE(await_names_in(#name, at, path), type, name, parameters, arguments)

/* Within libc, these also look at sizes and times. */
#define WALKS(type, name, parameters, arguments)                                                   \
    BEFORE(await_everything(#name), type, name, parameters, arguments)

// clang-format off
LISTS(AT_FDCWD, path, DIR *, opendir, (text path), (path))
LISTS(fd, ".", DIR *, fdopendir, (int fd), (fd))
LISTS(fd, ".", ssize_t, getdents64, (int fd, void *to, size_t n), (fd, to, n))
LISTS(AT_FDCWD, path, int, scandir, (text path, void *list, void *keep, void *order),
      (path, list, keep, order))
LISTS(at, path, int, scandirat, (int at, text path, void *list, void *keep, void *order),
      (at, path, list, keep, order))
ALIAS(scandir, scandir64);
ALIAS(scandirat, scandirat64);

WALKS(int, glob, (text pattern, int flags, void *complain, void *list),
      (pattern, flags, complain, list))
WALKS(int, wordexp, (text words, void *list, int flags), (words, list, flags))
WALKS(int, ftw, (text path, void *visit, int depth), (path, visit, depth))
WALKS(int, nftw, (text path, void *visit, int depth, int flags), (path, visit, depth, flags))
WALKS(void *, fts_open, (void *paths, int options, void *order), (paths, options, order))
ALIAS(glob, glob64);
ALIAS(ftw, ftw64);
ALIAS(nftw, nftw64);
ALIAS(fts_open, fts64_open);
// clang-format on

WRAP(void, rewinddir, (DIR * listing))
{
    await_names_in("rewinddir", dirfd(listing), ".");
    REAL(rewinddir)(listing);
}

/* Another process made it after the listing had begun. One that a crash has left behind is shown,
 * or its directory could never be emptied. */
static bool is_passing(DIR *listing, const char *name)
{
    if (name[0] != '.' || strncmp(name, DIO_HIDDEN_PREFIX, strlen(DIO_HIDDEN_PREFIX)) != 0)
        return false;
    int error_number = errno;
    bool is_passing = cache_is_busy() || faccessat(dirfd(listing), name, F_OK, 0) != 0;
    errno = error_number;
    return is_passing;
}

WRAP(struct dirent *, readdir, (DIR * listing))
{
    struct dirent *entry;
    do
        entry = REAL(readdir)(listing);
    while (entry && is_passing(listing, entry->d_name));
    return entry;
}
ALIAS(readdir, readdir64);
