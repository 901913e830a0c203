#include "store/partial.h"

#include "arrays/outline.h"
#include "store/metadata.h"

#define COPY_STEP_BYTES (4 * DIO_MIB)

static const struct dio_descriptors closed = {NULL, -1, -1};

void dio_partial_init(struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    pthread_mutex_init(&partial->lock, NULL);
    partial->open = closed;
    partial->chunks.chunk_bytes = file->open.block_bytes;
    partial->is_part = dio_parse_step_name(file->name, &file->open.writer, &partial->step);
}

void dio_partial_note_commit(struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    partial->is_small = dio_file_is_one_write(file) && file->commit.position < DIO_FS_LARGE_BYTES;
}

/* Descriptors. */

struct dio_descriptors dio_partial_take_descriptors(struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    struct dio_descriptors taken = partial->open;
    partial->open = closed;
    return taken;
}

void dio_descriptors_close(struct dio_directory *directory, struct dio_descriptors *open)
{
    if (open->fd >= 0)
        directory->open_files--;
    dio_fs_close(&open->fd);
    dio_fs_close(&open->direct_fd);
    dio_folder_release(&open->folder);
}

void dio_partial_let_go(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    dio_descriptors_close(directory, &partial->open);
    dio_folder_release(&partial->final_folder);
    dio_chunks_free(&partial->chunks);
    free(partial->ending.outline);
    partial->ending = (struct dio_ending){0};
}

/* `fd` may be the error from opening it. */
static int hold(struct dio_directory *directory, struct dio_partial *partial, int fd)
{
    if (fd < 0)
        return fd;
    partial->open.fd = fd;
    directory->open_files++;
    return 0;
}

static int open_own(const struct dio_directory *directory, const struct dio_file *file, int flags)
{
    const struct dio_partial *partial = file->storage;
    return dio_path_open_file(directory->root, partial->open.folder->fd,
                              dio_partial_name(file->id).text, flags);
}

static int find_folder(struct dio_directory *directory, struct dio_file *file,
                       enum dio_folder_use use)
{
    struct dio_partial *partial = file->storage;
    dio_folder_release(&partial->open.folder);
    int error =
        dio_folder_find(&directory->catalog.folders, file->name, use, &partial->open.folder);
    if (!error && partial->is_part && partial->step.rank == 0)
        partial->open.folder->manifests.marks = true;
    return error;
}

static int reopen(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    pthread_mutex_lock(&partial->lock);
    int error = partial->open.fd >= 0 ? 0 : find_folder(directory, file, DIO_FOLDER_READ);
    if (!error && partial->open.fd < 0)
        error = hold(directory, partial, open_own(directory, file, O_RDWR));
    pthread_mutex_unlock(&partial->lock);
    return error;
}

/* Creating. */

static int create_in_folder(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    struct dio_partial_name name = dio_partial_name(file->id);
    int parent = partial->open.folder->fd;
    mode_t mode = file->open.metadata.has_mode ? 0600 : 0666;
    partial->is_synchronous = directory->targets.count == 0 && partial->is_small;
    int flags = O_RDWR | O_CREAT | O_EXCL | (partial->is_synchronous ? O_SYNC : 0);
    if (directory->targets.count == 0)
        return hold(directory, partial, dio_fs_open(parent, name.text, flags, mode));
    partial->is_placed = true;
    partial->target = dio_targets_choose(&directory->targets);
    return hold(directory, partial,
                dio_targets_create(&directory->targets, partial->target, parent, name.text, mode));
}

int dio_check_final_name(struct dio_directory *directory, int parent, const char *name,
                         struct dio_file_status *holder)
{
    const char *entry = dio_path_last_part(name);
    *holder = (struct dio_file_status){0};
    if (dio_fs_status(parent, entry, 0, holder) != 0 || !S_ISLNK(holder->mode))
        return S_ISDIR(holder->mode) ? -EISDIR : 0;
    struct dio_link_text link;
    if (dio_path_read_link(directory->root, parent, entry, &link) == -ELOOP)
        return -ELOOP;
    directory->has_links = true;
    uint32_t names = holder->links; /* it is the link that ln gives another */
    dio_path_status_in(directory->root, parent, entry, holder);
    holder->links = (uint32_t)dio_max(holder->links, names);
    return 0;
}

static int note_in_journal(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    return dio_journal_note(directory->journal, file->id, file->name, file->open.keep_ns,
                            &partial->journal_page);
}

int dio_partial_create(struct dio_directory *directory, struct dio_file *file)
{
    int error = note_in_journal(directory, file), attempts = 0;
    if (error)
        return error;
    do {
        error = find_folder(directory, file, DIO_FOLDER_WRITE);
        error = error ? error : create_in_folder(directory, file);
    } while (dio_fs_is_gone(error) && ++attempts < DIO_MAKE_ATTEMPTS_MAX &&
             dio_directory_look(directory) >= 0);
    return error;
}

/* Writing. */

static bool is_about_to_be_read(const struct dio_directory *directory,
                                const struct dio_partial *partial)
{
    return directory->keeps_cache || partial->tag;
}

/* The page cache would cost a copy of every byte, only to be dropped after the sync. Gives -1 where
 * it must be used all the same. */
static int direct_fd_for(const struct dio_directory *directory, struct dio_file *file,
                         const void *bytes, size_t size, uint64_t offset)
{
    struct dio_partial *partial = file->storage;
    if (!dio_fs_suits_direct(bytes, size, offset) || directory->kind == DIO_FS_MEMORY ||
        is_about_to_be_read(directory, partial))
        return -1;
    pthread_mutex_lock(&partial->lock);
    bool is_wanted = !partial->refuses_direct && !partial->in_pieces;
    if (is_wanted && partial->open.direct_fd < 0) {
        partial->open.direct_fd = open_own(directory, file, O_WRONLY | O_DIRECT);
        partial->refuses_direct = partial->open.direct_fd < 0;
    }
    int fd = is_wanted && !partial->refuses_direct ? partial->open.direct_fd : -1;
    pthread_mutex_unlock(&partial->lock);
    return fd;
}

/* The disk starts now, so the next sync finds little left to do. Not under a limit, though: that
 * writing would outlast the permit. */
static int write_cached(struct dio_directory *directory, struct dio_partial *partial,
                        const void *bytes, size_t size, uint64_t offset)
{
    int error = dio_fs_write(partial->open.fd, bytes, size, offset);
    if (!error && size >= DIO_FS_LARGE_BYTES && !dio_targets_are_limited(&directory->targets))
        dio_fs_advise(partial->open.fd, DIO_FS_START_WRITING, offset, size);
    pthread_mutex_lock(&partial->lock);
    partial->cached_bytes += size;
    pthread_mutex_unlock(&partial->lock);
    return error;
}

/* A file system may want another alignment than the usual one. */
static int write_bytes(struct dio_directory *directory, struct dio_file *file, const void *bytes,
                       size_t size, uint64_t offset)
{
    struct dio_partial *partial = file->storage;
    int direct_fd = direct_fd_for(directory, file, bytes, size, offset);
    struct dio_permit permit = dio_permit_take(&directory->targets, partial->target);
    int error = direct_fd < 0 ? -EINVAL : dio_fs_write(direct_fd, bytes, size, offset);
    if (error == -EINVAL)
        error = write_cached(directory, partial, bytes, size, offset);
    dio_permit_end(&directory->targets, permit);
    return error;
}

struct block {
    const struct dio_extent *extent;
    const uint8_t *bytes;
};

static int read_block(void *context, void *data, size_t size, uint64_t offset)
{
    const struct block *block = context;
    if (offset < block->extent->offset)
        return -ERANGE;
    memcpy(data, block->bytes + (offset - block->extent->offset), size);
    return 0;
}

/* Leaves `ending` as it was unless the file could end so. */
static void take_ending(struct dio_source source, uint64_t position, uint64_t offset,
                        struct dio_ending *ending)
{
    struct dio_index index;
    if (dio_index_load(source, offset, &index) == 0) {
        *ending = (struct dio_ending){position, offset};
        ending->outline = index.size > 0 ? dio_must_allocate(DIO_OUTLINE_MAX_BYTES) : NULL;
        ending->outline_bytes =
            ending->outline ? (uint32_t)dio_outline_make(&index, ending->outline) : 0;
    }
    free(index.bytes);
}

static void note_block(struct dio_partial *partial, struct block block)
{
    const struct dio_extent *extent = block.extent;
    struct dio_ending ending = {0};
    if (partial->is_part)
        take_ending((struct dio_source){read_block, &block}, extent->position + extent->length,
                    extent->offset + extent->length, &ending);
    pthread_mutex_lock(&partial->lock);
    partial->in_pieces |= extent->offset % partial->chunks.chunk_bytes != 0;
    dio_chunks_note(&partial->chunks, extent);
    uint8_t *unused = ending.outline;
    if (ending.position > partial->ending.position) {
        unused = partial->ending.outline;
        partial->ending = ending;
    }
    pthread_mutex_unlock(&partial->lock);
    free(unused);
}

int dio_partial_write(struct dio_directory *directory, struct dio_file *file,
                      const struct dio_write *write, const uint8_t *payload)
{
    size_t size = 0;
    for (const struct dio_write *each = write; each; each = each->gathered)
        size += each->extent.length;
    int error = reopen(directory, file);
    error = error ? error : write_bytes(directory, file, payload, size, write->extent.offset);
    for (; write && !error; payload += write->extent.length, write = write->gathered)
        note_block(file->storage, (struct block){&write->extent, payload});
    return error;
}

/* Taking over. */

/* Skips holes, so that a sparse file stays sparse and quick. */
static int copy_contents(struct dio_directory *directory, int from, struct dio_file *to)
{
    const uint64_t end = to->open.takes_prefix ? to->open.position : UINT64_MAX;
    uint8_t *buffer = dio_must_allocate(COPY_STEP_BYTES);
    int error = 0;
    uint64_t offset = 0;
    for (size_t size = 1; size > 0 && !error; offset += size) {
        offset = dio_fs_hole_end(from, offset);
        if (offset >= end)
            break;
        size = dio_min(COPY_STEP_BYTES, end - offset);
        error = dio_fs_read(from, buffer, &size, offset);
        error = error ? error : write_bytes(directory, to, buffer, size, offset);
        directory->progress++;
    }
    free(buffer);
    return error;
}

static int copy_from(struct dio_directory *directory, const char *source_name,
                     struct dio_file *file)
{
    const struct dio_partial *partial = file->storage;
    int source =
        dio_path_open_file(directory->root, partial->open.folder->fd, source_name, O_RDONLY);
    int error = source < 0 ? source : create_in_folder(directory, file);
    if (!error && dio_fs_is_gone(error = copy_contents(directory, source, file)))
        error = -ENOENT; /* the source, which another node has removed */
    dio_fs_close(&source);
    return error;
}

/* The earlier file keeps its name either way: the client knows no other until the next sync. A
 * file in a target is never shared, so that it goes when its one link does. */
int dio_partial_take_over(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    int error = note_in_journal(directory, file);
    error = error ? error : find_folder(directory, file, DIO_FOLDER_READ);
    if (error)
        return error;
    int parent = partial->open.folder->fd;
    struct dio_partial_name source =
        dio_partial_name(dio_in_epoch(file->id, file->open.partial_epoch));
    bool shared = file->in_place && !file->open.takes_prefix && directory->targets.count == 0 &&
                  dio_fs_link(parent, source.text, parent, dio_partial_name(file->id).text) == 0;
    return shared ? hold(directory, partial, open_own(directory, file, O_RDWR))
                  : copy_from(directory, source.text, file);
}

/* Syncing. */

/* The next blocks then get these pages, still warm, instead of pushing all else out of memory. */
static void drop_cache(const struct dio_directory *directory, struct dio_partial *partial,
                       bool is_whole)
{
    pthread_mutex_lock(&partial->lock);
    bool drops = partial->cached_bytes >= DIO_FS_LARGE_BYTES && (is_whole || !partial->in_pieces) &&
                 !is_about_to_be_read(directory, partial);
    partial->cached_bytes = drops ? 0 : partial->cached_bytes;
    pthread_mutex_unlock(&partial->lock);
    if (drops)
        dio_fs_advise(partial->open.fd, DIO_FS_DROP_CACHE, 0, 0);
}

static int sync_file(struct dio_directory *directory, struct dio_partial *partial, bool is_whole)
{
    struct dio_permit permit = dio_permit_take(&directory->targets, partial->target);
    int error = is_whole ? dio_fs_sync(partial->open.fd) : dio_fs_sync_data(partial->open.fd);
    if (!error && !partial->entry_synced)
        error = dio_targets_sync_entries(&directory->targets, partial->target);
    dio_permit_end(&directory->targets, permit);
    if (!error)
        drop_cache(directory, partial, is_whole);
    return error;
}

/* The client is about to free its copy, so the file must be there to take over. It also hears now,
 * not after a gigabyte, that its name will not do. */
int dio_partial_sync(struct dio_directory *directory, struct dio_job *job)
{
    struct dio_file *file = job->file;
    struct dio_partial *partial = file->storage;
    int error = reopen(directory, file);
    if (!error && !partial->entry_synced &&
        (error = dio_check_final_name(directory, partial->open.folder->fd, file->name,
                                      &(struct dio_file_status){0})))
        job->reason = DIO_CANNOT_NAME;
    error = error ? error : sync_file(directory, partial, false);
    if (!error && !partial->entry_synced)
        error = dio_folder_sync(partial->open.folder);
    partial->entry_synced = true;
    return error;
}

static int read_own(void *context, void *data, size_t size, uint64_t offset)
{
    size_t got = size;
    int error = dio_fs_read(((const struct dio_partial *)context)->open.fd, data, &got, offset);
    return error || got == size ? error : -ENODATA;
}

/* A large chunk takes much memory, so only one file at a time has those read back. */
static int finish_chunks(struct dio_directory *directory, struct dio_partial *partial,
                         uint64_t size_bytes)
{
    bool takes_turn = partial->chunks.chunk_bytes > DIO_MIB && partial->in_pieces;
    if (takes_turn)
        pthread_mutex_lock(&directory->reading_back);
    int error =
        dio_chunks_finish(&partial->chunks, partial->open.fd, size_bytes, &directory->progress);
    if (takes_turn)
        pthread_mutex_unlock(&directory->reading_back);
    return error;
}

int dio_partial_finish(struct dio_directory *directory, struct dio_file *file)
{
    struct dio_partial *partial = file->storage;
    const struct dio_commit *commit = &file->commit;
    int error = reopen(directory, file);
    partial->in_pieces |= file->open.position > 0;
    bool resizes = file->open.position > 0 || partial->chunks.end != commit->size_bytes;
    if (!error && resizes)
        error = dio_fs_truncate(partial->open.fd, commit->size_bytes);
    error = error ? error : finish_chunks(directory, partial, commit->size_bytes);
    if (!error && partial->is_part && !dio_ending_is_final(&partial->ending, commit)) {
        free(partial->ending.outline);
        partial->ending = (struct dio_ending){0};
        take_ending((struct dio_source){read_own, partial}, commit->position, commit->size_bytes,
                    &partial->ending);
    }
    error = error ? error : dio_metadata_set_times(partial->open.fd, &file->open.metadata);
    bool is_synced = partial->is_synchronous && !resizes && !file->open.metadata.has_times;
    return error || is_synced ? error : sync_file(directory, partial, true);
}
