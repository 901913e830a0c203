#include "base/user_group.h"

#include "base/checksum.h"
#include "base/daemon.h"
#include "base/system.h"

#include <grp.h>
#include <stdlib.h>
#include <string.h>

#define ENTRY_MAX_BYTES DIO_MIB /* an entry lists every member */

static uint64_t look_up_tag(gid_t group)
{
    struct group entry, *found = NULL;
    char *text = dio_must_allocate(ENTRY_MAX_BYTES);
    getgrgid_r(group, &entry, text, ENTRY_MAX_BYTES, &found);
    uint64_t tag = found ? dio_checksum(found->gr_name, strlen(found->gr_name))
                         : dio_checksum(&group, sizeof group);
    free(text);
    return tag;
}

/* A look-up may ask a directory server, and most files of a tree have one group. */
uint64_t dio_user_group_tag(gid_t group)
{
    static _Thread_local gid_t last_group;
    static _Thread_local uint64_t last_tag;
    if (!last_tag || group != last_group) {
        last_group = group;
        last_tag = look_up_tag(group);
    }
    return last_tag;
}
