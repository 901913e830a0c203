#include "preload/scope.h"

#include "core/name.h"
#include "net/cache_link.h"
#include "preload/identity.h"
#include "preload/settings.h"
#include "preload/trace.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct glob {
    const char *pattern;
    bool has_directory;
    bool ends_name; /* nothing follows the fragment but a slash */
    char *fragment; /* text that a matching path has below DIR; it may be empty */
    atomic_bool is_noted;
};

static struct glob *globs;
static size_t glob_count;
static char root[PATH_MAX], launch_directory[PATH_MAX], temporary_directory[PATH_MAX];
static atomic_bool working_directory_may_match;

/* What follows `directory` and its slash, or NULL if `path` is not below it. */
static const char *below(const char *directory, const char *path)
{
    size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    bool is_below = directory[0] && strncmp(path, directory, length) == 0 && path[length] == '/';
    return is_below ? path + length + 1 : NULL;
}

/* The last run of plain letters that is long enough to be rare, or else the longest. Whatever
 * follows a bracket is not looked into. */
static char *fragment_of(const char *pattern)
{
    const size_t rare_length = 3;
    const char *best = pattern;
    size_t best_length = 0;
    for (const char *run = pattern; *run && *run != '[';) {
        size_t length = strcspn(run, "*?[\\/");
        if (length >= dio_min(best_length, rare_length))
            best = run, best_length = length;
        run += length;
        run += *run == '\\' && run[1] ? 2 : *run && *run != '[';
    }
    char *fragment = strndup(best, best_length);
    if (fragment && pattern[0] == '/' && strstr(root, fragment))
        fragment[0] = '\0';
    return fragment;
}

static bool ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text), ending_length = strlen(ending);
    return ending_length > 0 && strcmp(text + length - ending_length, ending) == 0;
}

/* Ends `list` at its first colon that no backslash escapes, and returns the rest or NULL. */
static char *split(char *list)
{
    for (; *list && *list != ':'; list++)
        list += list[0] == '\\' && list[1];
    if (!*list)
        return NULL;
    *list = '\0';
    return list + 1;
}

/* A program may have removed the directory, and be about to make it anew. */
static void resolve(const char *given, char path[PATH_MAX])
{
    if (!realpath(given, path))
        snprintf(path, PATH_MAX, "%s", given);
}

void scope_configure(void)
{
    const char *temporary = getenv("TMPDIR");
    resolve(settings.directory, root);
    resolve(temporary && temporary[0] ? temporary : "/tmp", temporary_directory);
    path_of_descriptor(AT_FDCWD, launch_directory);
    char *list = strdup(settings.globs);
    globs = calloc(strlen(settings.globs) + 1, sizeof *globs);
    for (char *rest; list && globs; list = rest) {
        rest = split(list);
        struct glob *glob = &globs[glob_count];
        glob->has_directory = strchr(list, '/') != NULL;
        for (glob->pattern = list; strncmp(glob->pattern, "./", 2) == 0;)
            glob->pattern += 2;
        glob->fragment = fragment_of(glob->pattern);
        glob->ends_name = glob->fragment && ends_with(glob->pattern, glob->fragment);
        glob_count += glob->fragment != NULL;
    }
    scope_note_working_directory();
}

bool scope_is_configured(void)
{
    return glob_count > 0;
}

static bool has_fragment(const char *text)
{
    for (const struct glob *glob = globs; glob < globs + glob_count; glob++) {
        for (const char *found = text; (found = strstr(found, glob->fragment)); found++) {
            if (!glob->ends_name || strchr("/", found[strlen(glob->fragment)]))
                return true;
        }
    }
    return false;
}

void scope_note_working_directory(void)
{
    char path[PATH_MAX];
    const char *name = path_of_descriptor(AT_FDCWD, path) ? below(root, path) : NULL;
    working_directory_may_match = name && has_fragment(name);
}

bool may_match(int directory, const char *given)
{
    if (glob_count == 0 || !given)
        return false;
    if (has_fragment(given))
        return true;
    return given[0] != '/' && directory == AT_FDCWD && working_directory_may_match;
}

/* A glob that matches a directory covers all that is in it. */
static bool matches(const struct glob *glob, const char *path, const char *name)
{
    if (glob->has_directory)
        return fnmatch(glob->pattern, glob->pattern[0] == '/' ? path : name, FNM_LEADING_DIR) == 0;
    for (const char *slash = name - 1; slash; slash = strchr(slash + 1, '/')) {
        if (fnmatch(glob->pattern, slash + 1, FNM_PATHNAME | FNM_LEADING_DIR) == 0)
            return true;
    }
    return false;
}

/* Whether a job that runs or saves in `anchor` may keep a marker at `entry`, below `temporary`. The
 * other directories there are not the job's, but MPI's for one, and must not wait for its data. */
static bool is_beside(const char *anchor, const char *temporary, const char *entry)
{
    const char *own = strcmp(anchor, temporary) == 0 ? "" : below(temporary, anchor);
    size_t length = strcspn(entry, "/");
    if (!own || !entry[length])
        return own != NULL;
    return strcspn(own, "/") == length && strncmp(own, entry, length) == 0;
}

static bool is_transient(const char *path)
{
    const char *const temporaries[] = {"/dev/shm", "/run", "/var/tmp", "/tmp", temporary_directory};
    for (size_t i = 0; i < DIO_COUNT(temporaries); i++) {
        const char *entry = below(temporaries[i], path);
        if (entry && !is_beside(launch_directory, temporaries[i], entry) &&
            !is_beside(root, temporaries[i], entry))
            return true;
    }
    if (below("/proc", path) || below("/sys", path) ||
        (below("/dev", path) && !below("/dev/shm", path)))
        return true;
    return strncmp(path, "/memfd:", strlen("/memfd:")) == 0;
}

enum role role_of_path(const char *path)
{
    const char *name = below(root, path);
    if (strstr(path, "/" DIO_HIDDEN_PREFIX))
        return ROLE_CACHED;
    if (strstr(name ? name - 1 : path, "/" DIO_RESERVED_PREFIX))
        return ROLE_IGNORED;
    if (!name && strcmp(path, root) != 0)
        return is_transient(path) ? ROLE_IGNORED : ROLE_ORDERED;
    for (size_t i = 0; name && i < glob_count; i++) {
        if (matches(&globs[i], path, name))
            return ROLE_CACHED;
    }
    return ROLE_PLAIN;
}

const char *name_in_scope(const char *path)
{
    const char *name = below(root, path);
    return name ? name : path;
}

void scope_note_matches(const char *path)
{
    const char *name = below(root, path);
    for (size_t i = 0; name && i < glob_count; i++) {
        if (!globs[i].is_noted && matches(&globs[i], path, name)) {
            globs[i].is_noted = true;
            trace_match(i);
        }
    }
}
