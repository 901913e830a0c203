#include "net/relay_secret.h"

#include "base/error.h"
#include "base/options.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Every relay shows this, so that a wrong secret is told from another program on the port. */
#define RELAY_IDENTITY 0x59414c4552U /* "RELAY" */

enum {
    SECRET_MIN_BYTES = 32,
    SECRET_MAX_BYTES = 1024,
};

struct path {
    char text[PATH_MAX + 16];
};

static struct path beside(const char *map_path, const char *ending)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s%s", map_path, ending);
    return path;
}

static int read_from(int fd, struct dio_credentials *credentials)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || status.st_mode & S_IRWXO)
        return dio_fail(-EACCES, "anyone may read or change it; use chmod o-rwx");
    char text[SECRET_MAX_BYTES + 1] = "";
    int error = dio_read_at(fd, text, &(size_t){SECRET_MAX_BYTES}, 0);
    const char *secret = dio_trim(text);
    if (error || strlen(secret) < SECRET_MIN_BYTES)
        return dio_fail(-EINVAL, "it must hold a random line of %d characters at least",
                        SECRET_MIN_BYTES);
    credentials->identity = RELAY_IDENTITY;
    SHA256((const unsigned char *)secret, strlen(secret), credentials->secret);
    return 0;
}

int dio_relay_secret_read(const char *map_path, struct dio_credentials *credentials)
{
    struct path path = beside(map_path, ".secret");
    int fd = open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return dio_fail_errno("the relays' secret %s", path.text);
    int error = read_from(fd, credentials);
    close(fd);
    return error ? dio_fail(error, "the relays' secret %s: %s", path.text, dio_error_text()) : 0;
}

/* A link does not replace, so relays that start together all end up with the first one's. */
int dio_relay_secret_provide(const char *map_path)
{
    struct path path = beside(map_path, ".secret"), draft = beside(map_path, ".secret.XXXXXX");
    if (access(path.text, F_OK) == 0)
        return 0;
    int fd = mkostemp(draft.text, O_CLOEXEC);
    if (fd < 0)
        return dio_fail_errno("cannot write the relays' secret %s", path.text);
    uint64_t words[4];
    dio_random_fill(words, sizeof words);
    bool written = dprintf(fd, "%016" PRIx64 "%016" PRIx64 "%016" PRIx64 "%016" PRIx64 "\n",
                           words[0], words[1], words[2], words[3]) > 0 &&
                   fsync(fd) == 0;
    int error = 0;
    if (written && link(draft.text, path.text) == 0)
        dio_log("made %s; the other relays and the senders need this very file", path.text);
    else if (errno != EEXIST)
        error = dio_fail_errno("cannot write the relays' secret %s", path.text);
    unlink(draft.text);
    close(fd);
    return error;
}
