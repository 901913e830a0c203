#include "copy/acl.h"

#include "base/daemon.h"

#include <endian.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define ACCESS_ACL "system.posix_acl_access"

/* With a list, the mode's group bits are only its mask. Somebody whom it names may be in the group
 * or outside it, so neither class gets more than any of them had. */
mode_t mode_without_acl(const char *path, mode_t mode)
{
    if (S_ISLNK(mode) || getxattr(path, ACCESS_ACL, NULL, 0) <= 0)
        return mode;
    struct posix_acl_xattr_header *list = dio_must_allocate(XATTR_SIZE_MAX);
    ssize_t size = getxattr(path, ACCESS_ACL, list, XATTR_SIZE_MAX);
    mode_t mask = (mode & S_IRWXG) >> 3, group = 0, named = size > 0 ? S_IRWXO : 0;
    for (const struct posix_acl_xattr_entry *entry = (const void *)(list + 1);
         (const char *)(entry + 1) - (const char *)list <= size; entry++) {
        uint16_t tag = le16toh(entry->e_tag);
        mode_t rights = le16toh(entry->e_perm) & mask;
        if (tag == ACL_GROUP_OBJ)
            group = rights;
        else if (tag == ACL_USER || tag == ACL_GROUP)
            named &= rights;
    }
    free(list);
    return (mode & ~(mode_t)(S_IRWXG | S_IRWXO)) | (group & named) << 3 | (mode & named);
}
