/*
 * The file system that all daemons share, in the place of store/fs.c. It is one of three kinds:
 *
 * - Plain POSIX, like ext4 or GPFS. Every node sees every change at once. fsync of a file covers
 *   its bytes, and fsync of a directory its names.
 * - Lustre. The same, but fsync of a directory does nothing. Only a file's first fsync reaches the
 *   metadata server, which then commits everything up to that file's last change of name.
 * - NFS. A change of name is durable at once, but other nodes go by their caches. Bytes stay on
 *   their node until they are flushed, and what has been removed is stale.
 *
 * On each, changes of names reach the medium in order, so a power cut keeps a prefix of them.
 */
#pragma once

#include "process.h"
#include "store/fs.h"

#define DESTINATION "/scratch/out"
#define TARGETS "/scratch/targets"                /* they lie in there */
#define UNIX_TIME_NS (1800000000 * DIO_SECOND_NS) /* when a run starts, by the slowest clock */
#define DAY_MS (24 * 3600 * (uint64_t)1000)

enum lock_reach {
    LOCKS_REACH_ALL,
    LOCKS_REACH_NODE,
    LOCKS_ABSENT,
};

/* What a fault may lie in wait for. */
enum call_kind {
    PLAIN_CALL,
    SYNCING_CALL,
    NAMING_CALL,
    PUBLISHING_CALL, /* it gives or takes a name that is not hidden */
    CALL_KINDS,
};

struct habits {
    enum dio_fs_kind kind;
    enum lock_reach locks;
    uint64_t latency_ms; /* that a call takes at most */
    uint64_t hiccup_ms;  /* and a change of names, now and then */
    uint64_t tick_ns;    /* of time stamps */
    uint64_t
        unix_time_ns; /* on an NFS server, at the run's start. Elsewhere nodes do the stamping */
    uint64_t file_cache_ns, directory_cache_ns; /* how long NFS believes attributes */
    bool reuses_inodes, keeps_births, counts_subdirectories;
};

struct image {
    uint8_t *bytes;
    uint64_t size, capacity;
};

struct inode {
    struct inode *next;
    struct dio_file_status status; /* but for its size */
    uint64_t version;              /* NFS's change attribute */
    uint32_t opens;
    bool holds_number;
    uint64_t last_change; /* how much of the journal its sync commits */

    struct image cached, durable; /* a symbolic link's contents are `cached` */
    const struct node *dirty_on;  /* whose memory has the difference */
    uint32_t failures;            /* of writing back */
    bool is_synced_to_mds[NODES_MAX];
    struct entry *silly_name; /* which NFS has given it, for it was removed while it was open */

    struct inode *parent; /* of a directory */
    struct entry *entries;
    uint32_t subdirectories;

    struct attribute_cache {
        struct dio_file_status status;
        uint64_t version, expires_ns;
    } seen[NODES_MAX];
};

/* Any name that has ever been asked for. */
struct entry {
    struct entry *next;
    struct inode *directory, *inode; /* NULL while it is absent */
    uint64_t hash;
    struct name_cache {
        struct inode *inode;
        uint64_t version; /* of the directory, or 0 if nothing is cached */
    } seen[NODES_MAX];
    char name[];
};

struct descriptor {
    struct inode *inode;
    const struct node *node;
    int flags;
    uint32_t failures_seen;
    char name[64]; /* for the transcript */
};

extern struct disk {
    struct habits habits;
    struct inode *root;

    /* Faults that wait for their next occasion. */
    int failed_syncs, stalls, ambushes;
    enum call_kind aim;
    uint64_t stall_ns;
    uint64_t stalled_until_ns;
    bool has_failed_sync;
} disk;

extern struct disk_tally {
    uint64_t calls, stalls, stale_handles, stale_names, stale_attributes, silly_renames;
    uint64_t reused_inodes, lost_names, torn_files, failed_syncs, unseen_locks;
} disk_tally;

/* disk.c: what the servers hold. */

void disk_format(void);
void disk_destroy(void);

/* As if that many daemons had each begun a commit log here. */
void disk_add_segments(size_t count);

struct inode *inode_create(mode_t mode);
void inode_touch(struct inode *inode, bool is_modified);
void inode_release(struct inode *inode);
uint64_t disk_stamp_ns(void);

void image_resize(struct image *image, uint64_t size);
void image_write(struct image *image, const void *bytes, size_t size, uint64_t offset);
void inode_write_back(struct inode *inode);

struct entry *entry_of(struct inode *directory, const char *name, size_t length);

/* Changes of names. One that `continues` the last shares its fate in a power cut. */
void entry_set(struct entry *entry, struct inode *inode, bool continues);
void disk_commit(uint64_t changes);

/* For the checker. `name` is within the destination; `durably` is after the worst power cut. */
const struct inode *disk_find(const char *name, bool durably);

/* The file in a target, if `inode` is a link that leads to one. */
const struct inode *disk_follow(const struct inode *inode, bool durably);
void disk_walk(const char *path, void (*visit)(const char *name, const struct inode *inode));

/* What was in its memory. Its processes are to be killed next. */
void disk_lose_node(const struct node *node);

/* What was in the servers' memory, once every node has been lost. */
void disk_lose_power(void);

/* Called when a file has been given a name that is not hidden, or has lost one. */
void checker_inspect_disk(void);

/* mount.c: what the running process's node makes of it. */

enum {
    FIND_FOLLOW = 1,  /* a symbolic link at the end */
    FIND_USE = 2,     /* the server will be asked about the file */
    FIND_CHANGE = 4,  /* the server will be asked to change the name */
    FIND_TO_MAKE = 8, /* and its absence is no error */
};

struct found {
    struct entry *entry; /* NULL for a descriptor's own file */
    struct inode *inode; /* as far as this node knows */
};

bool is_nfs(void);
int mount_find(int directory, const char *path, int flags, struct found *found);

/* Whether the server no longer knows the file. */
bool mount_is_stale(const struct inode *inode);
int mount_status(struct inode *inode, bool fresh, struct dio_file_status *status);
int mount_refresh(struct inode *inode);
void mount_learn(struct entry *entry);

/* Each call lies between these, where its thread may be overtaken, stalled, stopped or killed. */
void call_begin(enum call_kind kind);
void call_linger(void); /* it has taken effect, but the reply takes its time */
int call_end(int result, const char *call, int directory, const char *path);

/* fs_files.c */

struct descriptor *descriptor_of(int fd);
bool is_open_on(const struct inode *inode, const struct node *node);
int flush(struct inode *inode, const struct node *node);

/* fs_locks.c */

void locks_release(const struct descriptor *descriptor);
