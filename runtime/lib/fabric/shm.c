#include "fabric/shm.h"

#include "base/error.h"
#include "base/system.h"
#include "base/units.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <rdma/fi_domain.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define DIRECTORY "/dev/shm"
#define ENDPOINT_MAX_BYTES (32 * DIO_MIB)
#define DOORBELL_SUFFIX ".door"
#define SCHEME "fi_ns://" /* the provider takes such a name as it is */

/* Containers may share /dev/shm and not their process ids, so a name says whose ids it uses. */
static void own_prefix(char prefix[32])
{
    struct stat pid_namespace = {0};
    stat("/proc/self/ns/pid", &pid_namespace);
    snprintf(prefix, 32, "dartio-%" PRIx64 "-", (uint64_t)pid_namespace.st_ino);
}

struct dio_fabric_address dio_shm_new_address(void)
{
    char prefix[32];
    own_prefix(prefix);
    struct dio_fabric_address address = {0};
    int length = snprintf((char *)address.bytes, sizeof address.bytes, SCHEME "%s%d-%016" PRIx64,
                          prefix, getpid(), dio_random_u64());
    address.length = (uint32_t)length + 1;
    return address;
}

void dio_shm_sweep(void)
{
    char prefix[32];
    own_prefix(prefix);
    DIR *directory = opendir(DIRECTORY);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
            continue;
        pid_t owner = (pid_t)strtol(entry->d_name + strlen(prefix), NULL, 10);
        if (owner > 0 && kill(owner, 0) != 0 && errno == ESRCH)
            unlinkat(dirfd(directory), entry->d_name, 0);
    }
    closedir(directory);
}

/* The provider wants room for an endpoint on every core. */
int dio_shm_check_room(void)
{
    struct statvfs space;
    if (statvfs(DIRECTORY, &space) != 0)
        return dio_fail_errno("the shm provider needs " DIRECTORY);
    uint64_t free_bytes = (uint64_t)space.f_bavail * space.f_frsize;
    uint64_t wanted_bytes = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) * ENDPOINT_MAX_BYTES;
    if (free_bytes >= wanted_bytes)
        return 0;
    return dio_fail(-ENODEV,
                    DIRECTORY " has %s free, and libfabric's shm provider wants up to %s for each "
                              "core; make room there, or use the provider tcp",
                    dio_format_quantity(free_bytes, DIO_QUANTITY_BYTES).text,
                    dio_format_quantity(ENDPOINT_MAX_BYTES, DIO_QUANTITY_BYTES).text);
}

struct path {
    char text[sizeof DIRECTORY + DIO_FABRIC_ADDRESS_MAX_BYTES + sizeof DOORBELL_SUFFIX];
};

static struct path path_of(const struct dio_fabric_address *address, const char *suffix)
{
    struct path path;
    snprintf(path.text, sizeof path.text, DIRECTORY "/%s%s",
             (const char *)address->bytes + strlen(SCHEME), suffix);
    return path;
}

int dio_shm_check_reach(const struct dio_fabric_address *address)
{
    const char *text = (const char *)address->bytes;
    if (!memchr(text, '\0', address->length) || strncmp(text, SCHEME, strlen(SCHEME)) != 0)
        return dio_fail(-EPROTO, "the client's address is not one of the shm provider's");
    if (access(path_of(address, "").text, R_OK | W_OK) != 0)
        return dio_fail(-ENXIO, "the shm provider needs client and server to share " DIRECTORY
                                " and a user id; use --provider tcp");
    return 0;
}

struct dio_shm_doorbell {
    atomic_bool taken;
    bool knocked, admitted;
    uint32_t readers_entered;
    struct dio_fabric_address reader;
};

static int map_doorbell(const struct dio_fabric_address *target, int flags,
                        struct dio_shm_doorbell **doorbell)
{
    struct path path = path_of(target, DOORBELL_SUFFIX);
    int fd = open(path.text, flags | O_RDWR | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return dio_fail_errno("cannot open %s", path.text);
    int failure = posix_fallocate(fd, 0, sizeof **doorbell); /* or a full tmpfs would be a SIGBUS */
    void *memory = mmap(NULL, sizeof **doorbell, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    *doorbell = memory == MAP_FAILED ? NULL : memory;
    failure = *doorbell ? failure : errno;
    close(fd);
    if (!failure)
        return 0;
    dio_shm_doorbell_close(doorbell);
    return dio_fail(-failure, "cannot map %s: %s", path.text, dio_strerror(-failure));
}

int dio_shm_doorbell_create(const struct dio_fabric_address *target,
                            struct dio_shm_doorbell **doorbell)
{
    return map_doorbell(target, O_CREAT | O_EXCL, doorbell);
}

int dio_shm_doorbell_open(const struct dio_fabric_address *target,
                          struct dio_shm_doorbell **doorbell)
{
    return map_doorbell(target, 0, doorbell);
}

void dio_shm_doorbell_close(struct dio_shm_doorbell **doorbell)
{
    if (*doorbell)
        munmap(*doorbell, sizeof **doorbell);
    *doorbell = NULL;
}

void dio_shm_doorbell_remove(const struct dio_fabric_address *target)
{
    unlink(path_of(target, DOORBELL_SUFFIX).text);
}

bool dio_shm_doorbell_try_take(struct dio_shm_doorbell *doorbell)
{
    return !atomic_exchange(&doorbell->taken, true);
}

void dio_shm_doorbell_release(struct dio_shm_doorbell *doorbell)
{
    doorbell->taken = false;
}

bool dio_shm_doorbell_ring(struct dio_shm_doorbell *doorbell,
                           const struct dio_fabric_address *reader)
{
    if (memcmp(&doorbell->reader, reader, sizeof *reader) != 0) {
        doorbell->reader = *reader;
        doorbell->admitted = false;
    }
    doorbell->knocked = true;
    return doorbell->admitted;
}

/* Inserting succeeds even without the reader's file. Names are never used twice, so a file that is
 * there afterwards has been mapped. */
static bool admit(struct dio_shm_doorbell *doorbell, struct fid_av *peers)
{
    if (doorbell->readers_entered == DIO_SHM_PEERS_MAX)
        return false;
    doorbell->readers_entered++;
    fi_addr_t handle;
    return fi_av_insert(peers, doorbell->reader.bytes, 1, &handle, 0, NULL) == 1 &&
           access(path_of(&doorbell->reader, "").text, F_OK) == 0;
}

bool dio_shm_doorbell_answer(struct dio_shm_doorbell *doorbell, struct fid_av *peers)
{
    if (!doorbell->knocked)
        return false;
    doorbell->knocked = false;
    doorbell->admitted = doorbell->admitted || admit(doorbell, peers);
    return true;
}
