#include "preload/paths.h"

#include "preload/deferred.h"
#include "preload/files.h"
#include "preload/guard.h"
#include "preload/lifetime.h"
#include "preload/locks.h"
#include "preload/report.h"
#include "preload/wrap.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static const char NAMED[] = "it is used by name while it is open";

static bool is_ours_to_see(const char *given)
{
    return given && names_configured() && !is_inside();
}

/* Without the lock, so that other files never wait for a write. */
static bool resolve(int directory, const char *given, bool follow, struct path *path)
{
    int error_number = errno;
    bool found = path_resolve(directory, given, follow, path);
    errno = error_number;
    return found;
}

static bool is_busy(void)
{
    return files_open() || deferred_pending();
}

bool path_enter(int directory, const char *given, bool follow, struct path *path)
{
    if (!is_ours_to_see(given) || !(name_may_match(given) || is_busy()) ||
        !resolve(directory, given, follow, path) || !path_matches(path))
        return false;
    enter();
    return true;
}

void path_settle(const struct path *path)
{
    uint64_t key = key_of_path(path);
    bool asked = false;
    for (unsigned round = 0;; round++) {
        files_hand_over(path, NAMED);
        if (deferred_fate(path) != UNTOUCHED) {
            deferred_sleep(round);
        } else if (locks_other(CLAIMED, key)) {
            asked |= locks_assert(WANTED, key) == 0;
            back_off(round);
        } else {
            break;
        }
    }
    if (asked)
        locks_retract(WANTED, key);
}

void before_use(int directory, const char *given)
{
    struct path path;
    if (path_enter(directory, given, true, &path)) {
        path_settle(&path);
        leave();
    }
}

int stat_diverted(const char *given, bool follow, struct stat *status)
{
    struct path path;
    if (!files_open() || !path_enter(AT_FDCWD, given, follow, &path))
        return PASS;
    const struct file *file = file_named(&path);
    if (!file || !standin_stat(&file->standin, file->standin.fd, status))
        return (int)leave_with(PASS);
    status->st_nlink = 1;
    return (int)leave_with(0);
}

void before_truncation(const char *given)
{
    struct path path;
    if (path_enter(AT_FDCWD, given, true, &path)) {
        deferred_await_all();
        path_settle(&path);
        leave();
    }
}

void before_listing(int directory, const char *given)
{
    struct path path;
    if (!is_ours_to_see(".") || (given && !resolve(directory, given, true, &path)))
        return;
    enter();
    deferred_await_all();
    leave();
}

/* One name in a rename or an unlink. */
struct operand {
    bool in_root, matches;
    struct stat status; /* zeros if there is no such file */
    struct path path;
};

static void examine(struct operand *operand, int directory, const char *given)
{
    operand->in_root = resolve(directory, given, false, &operand->path);
    operand->matches = operand->in_root && path_matches(&operand->path);
}

static void stat_operand(struct operand *operand)
{
    if (lstat(operand->path.text, &operand->status) != 0)
        operand->status = (struct stat){0};
}

/* Whether the call is sure to succeed later, as far as this name goes. */
static bool is_predictable(const struct operand *operand, bool must_exist)
{
    if (!operand->matches)
        return false;
    files_hand_over(&operand->path, NAMED);
    enum fate fate = deferred_fate(&operand->path);
    if (fate != UNTOUCHED)
        return fate == WILL_EXIST || !must_exist;
    struct stat status;
    if (faccessat(AT_FDCWD, path_parent(&operand->path).text, R_OK | W_OK | X_OK, AT_EACCESS) != 0)
        return false;
    if (lstat(operand->path.text, &status) != 0)
        return errno == ENOENT && !must_exist;
    return S_ISREG(status.st_mode) && status.st_nlink == 1 && status.st_uid == geteuid();
}

static bool claim(const struct operand *operand)
{
    return locks_assert(CLAIMED, key_of_path(&operand->path)) == 0;
}

static void unclaim(const struct operand *operand)
{
    if (deferred_fate(&operand->path) == UNTOUCHED)
        locks_retract(CLAIMED, key_of_path(&operand->path));
}

static bool are_siblings(const struct path *path, const struct path *other)
{
    struct path parent = path_parent(path), other_parent = path_parent(other);
    return path_equals(&parent, &other_parent) && !path_equals(path, other);
}

static bool try_to_queue(const struct operand *source, const struct operand *target)
{
    if (!deferred_pending() || !deferred_have_room() || offloading_is_suspended() ||
        !is_predictable(source, true))
        return false;
    if (target && !(is_predictable(target, false) && are_siblings(&source->path, &target->path)))
        return false;
    if (!claim(source))
        return false;
    if (target && !claim(target)) {
        unclaim(source);
        return false;
    }
    if (target)
        deferred_add_rename(&source->path, &target->path);
    else
        deferred_add_unlink(&source->path);
    return true;
}

/* Waits until the call is safe as far as this name goes. Returns whether the name may be an older
 * checkpoint: if it matches, is a directory, or is removed in the wake of an fsync. */
static bool await_safety(struct operand *operand)
{
    if (!operand->in_root)
        return false;
    if (operand->matches)
        path_settle(&operand->path);
    stat_operand(operand);
    if (operand->status.st_mode == 0)
        return operand->matches;
    if (operand->matches || S_ISDIR(operand->status.st_mode)) {
        files_hand_over(&operand->path, "its directory is moved or removed while it is open");
        deferred_await_all();
        return true;
    }
    if (!deferred_hold_synced_file())
        return false;
    deferred_await_own();
    return true;
}

static int order(struct operand *source, struct operand *target, bool plain)
{
    if (plain && try_to_queue(source, target))
        return 0;
    bool precious = await_safety(source);
    precious |= target && await_safety(target);
    if (source->in_root && (precious ? any_loss() : lost_synced_file())) {
        report_refusal(path_name(&source->path));
        return -EIO;
    }
    if (target && target->matches && !source->matches && S_ISREG(source->status.st_mode))
        report_bypass(path_name(&source->path), "only the name that it is renamed to matches");
    return PASS;
}

int order_unlink(int directory, const char *given, bool plain)
{
    if (!is_ours_to_see(given) ||
        (plain && !name_may_match(given) && !is_busy() && !lost_synced_file()))
        return PASS;
    struct operand operand;
    examine(&operand, directory, given);
    if (!operand.in_root)
        return PASS;
    enter();
    return (int)leave_with(order(&operand, NULL, plain));
}

int order_rename(int directory, const char *given, int target_directory, const char *target_given,
                 bool plain)
{
    if (!is_ours_to_see(given) || !target_given)
        return PASS;
    struct operand source = {0}, target = {0};
    examine(&source, directory, given);
    examine(&target, target_directory, target_given);
    if (!source.in_root && !target.in_root)
        return PASS;
    enter();
    return (int)leave_with(order(&source, &target, plain));
}
