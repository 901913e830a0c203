#include "fabric/provider.h"

#include "base/environment.h"
#include "base/error.h"
#include "fabric/shm.h"
#include "fabric/slingshot.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <rdma/fi_errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Asked for less than 1.18, efa emulates reads on devices that could do them. Asked for more,
 * libfabric fills in longer structures than 1.17's headers declare. */
#define API_VERSION_MIN FI_VERSION(1, 17)
#define API_VERSION_MAX FI_VERSION(1, 18)

struct listing {
    struct listing *next;
    struct dio_address name, host;
    struct fi_info *infos;
};

/* Loaded at run time: when linked, Debian's build takes over SIGSEGV and others before main. The
 * rest of the API is inline functions over these objects. */
static struct {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
} library;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct listing *listings;

static const int coveted_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT, SIGINT, SIGTERM};
static struct sigaction dispositions[DIO_COUNT(coveted_signals)];

void dio_provider_lock(void)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < DIO_COUNT(coveted_signals); i++)
        sigaction(coveted_signals[i], NULL, &dispositions[i]);
}

/* Only a provider's own handlers are undone: the application may have installed one meanwhile. */
static bool is_foreign(const struct sigaction *action)
{
    Dl_info place;
    return dladdr((void *)action->sa_sigaction, &place) && place.dli_fname &&
           (strstr(place.dli_fname, "libfabric") || strstr(place.dli_fname, "-fi.so") ||
            strstr(place.dli_fname, "libinfinipath") || strstr(place.dli_fname, "libpsm"));
}

void dio_provider_unlock(void)
{
    for (size_t i = 0; i < DIO_COUNT(coveted_signals); i++) {
        struct sigaction now;
        sigaction(coveted_signals[i], NULL, &now);
        if (now.sa_sigaction != dispositions[i].sa_sigaction && is_foreign(&now))
            sigaction(coveted_signals[i], &dispositions[i], NULL);
    }
    pthread_mutex_unlock(&lock);
}

int dio_provider_fail(long status, const char *call)
{
    int error = -status < FI_ERRNO_OFFSET && status != -FI_EAGAIN ? (int)status : -EIO;
    return dio_fail(error, "libfabric: %s: %s", call, library.strerror((int)-status));
}

/* A forked child must share neither descriptors nor a held lock with its parent. */
static void start_afresh(void)
{
    listings = NULL;
    pthread_mutex_init(&lock, NULL);
}

static const struct dio_tuning tunings_for_all[] = {
    {"IPATH_NO_BACKTRACE", "1"},
    /* The registration cache patches mmap and munmap under running threads, and over UCX's own
     * patches. dartio registers its buffer once, and has no use for it. */
    {"FI_MR_CACHE_MAX_COUNT", "0"},
};

/* The variables that were set in an application's process, until libfabric has read them. */
static const char *borrowed[DIO_COUNT(tunings_for_all) + DIO_TUNINGS_MAX];
static size_t borrowed_count;

static void tune(const struct dio_tuning *tunings, size_t count, enum dio_fabric_side side)
{
    for (const struct dio_tuning *tuning = tunings; tuning < tunings + count; tuning++) {
        bool applies = tuning->variable && (side == DIO_FABRIC_READER || !tuning->reader_only);
        if (!applies || dio_getenv(tuning->variable))
            continue;
        dio_setenv(tuning->variable, tuning->value);
        if (side == DIO_FABRIC_TARGET && borrowed_count < DIO_COUNT(borrowed))
            borrowed[borrowed_count++] = tuning->variable;
    }
}

/* Or they would reach the MPI of every program that the application starts. */
static void restore_environment(void)
{
    while (borrowed_count > 0)
        dio_setenv(borrowed[--borrowed_count], NULL);
}

static int load_library(const struct dio_quirks *quirks, enum dio_fabric_side side)
{
    if (library.version)
        return 0;
    pthread_atfork(NULL, NULL, start_afresh);
    /* The application may use libfabric too, for MPI. Then its environment is left as it is. */
    void *handle = dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD);
    if (!handle) {
        tune(tunings_for_all, DIO_COUNT(tunings_for_all), side);
        tune(quirks->tunings, DIO_TUNINGS_MAX, side);
        handle = dlopen("libfabric.so.1", RTLD_NOW);
    }
    if (!handle)
        return dio_fail(-ELIBACC, "cannot load libfabric: %s", dlerror());
    *(void **)&library.getinfo = dlsym(handle, "fi_getinfo");
    *(void **)&library.dupinfo = dlsym(handle, "fi_dupinfo");
    *(void **)&library.freeinfo = dlsym(handle, "fi_freeinfo");
    *(void **)&library.fabric = dlsym(handle, "fi_fabric");
    *(void **)&library.strerror = dlsym(handle, "fi_strerror");
    *(void **)&library.version = dlsym(handle, "fi_version");
    return 0;
}

int dio_fabric_identify(struct dio_fabric_library *identity)
{
    dio_provider_lock();
    int error = load_library(dio_quirks_of(""), DIO_FABRIC_TARGET);
    dio_provider_unlock();
    if (error)
        return error;
    Dl_info file = {.dli_fname = "?"};
    dladdr(*(void **)&library.version, &file);
    *identity = (struct dio_fabric_library){FI_MAJOR(library.version()),
                                            FI_MINOR(library.version()), file.dli_fname};
    return 0;
}

/* NULL if there is none. */
static struct fi_info *get_infos(const struct dio_quirks *quirks, const char *name,
                                 const char *host)
{
    struct fi_info *hints = library.dupinfo(NULL), *infos = NULL;
    if (!hints)
        return NULL;
    hints->caps =
        FI_RMA | FI_READ | FI_REMOTE_READ | FI_WRITE | FI_REMOTE_WRITE | quirks->extra_caps;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = quirks->thread_safe ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->mr_mode =
        (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT) &
        ~quirks->refused_mr_modes;
    hints->fabric_attr->prov_name = strdup(name);
    uint32_t version = library.version() >= API_VERSION_MAX ? API_VERSION_MAX : API_VERSION_MIN;
    int status = library.getinfo(version, host[0] ? host : NULL, NULL, host[0] ? FI_SOURCE : 0,
                                 hints, &infos);
    library.freeinfo(hints);
    return status == 0 ? infos : NULL;
}

static bool make_usable(const struct dio_quirks *quirks, struct fi_info *info)
{
    if (quirks->shunned_fabric && strcmp(info->fabric_attr->name, quirks->shunned_fabric) == 0)
        return false;
    return !quirks->has_vni || dio_slingshot_authorize(info);
}

/* Before 1.18 the TCP provider that needs no rxm layer, and a hundredth of its memory, is "net". */
static struct fi_info *get_usable_infos(const char *name, const char *host)
{
    const struct dio_quirks *quirks = dio_quirks_of(name);
    struct fi_info *infos = NULL;
    if (strcasecmp(name, "tcp") == 0 && library.version() < FI_VERSION(1, 18))
        infos = get_infos(quirks, "net", host);
    if (!infos)
        infos = get_infos(
            quirks, quirks->layered_name && !strchr(name, ';') ? quirks->layered_name : name, host);
    for (struct fi_info **link = &infos, *info; (info = *link);) {
        if (make_usable(quirks, info)) {
            link = &info->next;
        } else {
            *link = info->next;
            info->next = NULL;
            library.freeinfo(info);
        }
    }
    return infos;
}

/* FI_PROVIDER lists the providers that libfabric may use or, after a ^, those that it may not. */
static bool is_filtered_out(const char *name)
{
    const char *filter = dio_getenv("FI_PROVIDER");
    if (!filter || !filter[0])
        return false;
    bool is_negated = filter[0] == '^', is_listed = false;
    size_t name_bytes = strcspn(name, ";");
    for (const char *word = filter + is_negated; *word; word += strspn(word, ",;")) {
        size_t word_bytes = strcspn(word, ",;");
        is_listed |= word_bytes == name_bytes && strncasecmp(word, name, name_bytes) == 0;
        word += word_bytes;
    }
    return is_listed == is_negated;
}

static int refuse_provider(const char *name, const char *host)
{
    unsigned major = FI_MAJOR(library.version()), minor = FI_MINOR(library.version());
    if (library.version() < API_VERSION_MIN)
        return dio_fail(-ENODEV, "libfabric %u.%u is too old: put 1.17 or later on LD_LIBRARY_PATH",
                        major, minor);
    if (is_filtered_out(name))
        return dio_fail(-ENODEV,
                        "FI_PROVIDER=%s hides libfabric's provider '%s'; add it there, or give the "
                        "server another --provider",
                        dio_getenv("FI_PROVIDER"), name);
    int error = dio_fabric_is_shm(name) ? dio_shm_check_room() : 0;
    if (error)
        return error;
    return dio_fail(-ENODEV,
                    "libfabric %u.%u has no provider '%s' that can read remote memory %s%s; "
                    "dartio-server --check lists the providers",
                    major, minor, name, host[0] ? "at " : "on this node", host);
}

int dio_provider_list(const char *name, const char *host, enum dio_fabric_side side,
                      struct fi_info **infos)
{
    int error = load_library(dio_quirks_of(name), side);
    if (error)
        return error;
    for (const struct listing *known = listings; known; known = known->next) {
        if (strcmp(known->name.text, name) == 0 && strcmp(known->host.text, host) == 0) {
            *infos = known->infos;
            return 0;
        }
    }
    struct listing *listing = calloc(1, sizeof *listing);
    if (!listing)
        return dio_fail(-ENOMEM, "out of memory");
    *infos = listing->infos = get_usable_infos(name, host);
    restore_environment();
    if (!*infos) {
        free(listing);
        return refuse_provider(name, host);
    }
    snprintf(listing->name.text, sizeof listing->name.text, "%s", name);
    snprintf(listing->host.text, sizeof listing->host.text, "%s", host);
    listing->next = listings;
    listings = listing;
    return 0;
}

int dio_provider_open_fabric(const struct fi_info *info, struct fid_fabric **fabric)
{
    int status = library.fabric(info->fabric_attr, fabric, NULL);
    return status ? dio_provider_fail(status, "fi_fabric") : 0;
}
