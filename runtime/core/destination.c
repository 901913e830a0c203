/* A file at the destination, from the messages that make it to the replies that end it. */
#include "core/destination_private.h"
#include "core/name.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

struct dio_destination *dio_destination_create(size_t storage_bytes, uint32_t jobs_max)
{
    struct dio_destination *destination = calloc(1, sizeof *destination);
    if (!destination)
        return NULL;
    destination->storage_bytes = storage_bytes;
    destination->jobs_max = jobs_max;
    for (size_t type = 0; type < DIO_JOB_TYPES; type++)
        dio_list_init(&destination->queues[type]);
    dio_list_init(&destination->all);
    dio_list_init(&destination->orphans);
    dio_list_init(&destination->replies);
    dio_list_init(&destination->spent);
    return destination;
}

static void free_file(struct dio_destination *destination, struct dio_file *file)
{
    dio_table_remove(&destination->newest_epochs, &file->by_id);
    dio_list_remove(&file->in_all);
    dio_list_remove(&file->in_link);
    free(file->final_name);
    free(file);
}

void dio_destination_destroy(struct dio_destination *destination)
{
    if (!destination)
        return;
    dio_list_each (file, &destination->all, struct dio_file, in_all)
        free_file(destination, file);
    free(destination);
}

/* Queues a file for what it needs next, or frees it. Every change to a file ends here. */
void dio_file_review(struct dio_destination *destination, struct dio_file *file)
{
    dio_file_queue_jobs(destination, file);
    if (file->reply && file->link)
        dio_list_enqueue(&destination->replies, &file->in_replies);
    else if (file->stage == DIO_FILE_DONE)
        free_file(destination, file);
}

/* The result goes out once the partial file is gone. A failed sync is never tried again: the
 * kernel has marked the pages clean, so a second one would succeed and prove nothing. */
void dio_file_doom(struct dio_destination *destination, struct dio_file *file, int error,
                   const char *reason)
{
    file->error = error;
    file->reason = reason;
    file->stage = DIO_FILE_DOOMED;
    dio_file_drop_writes(destination, file);
}

/* Leaves the partial file for a later epoch, and tells the client to start one if it has not. */
void dio_file_detach(struct dio_destination *destination, struct dio_file *file, int cause)
{
    file->error = cause;
    file->reply = DIO_REWIND;
    file->stage = DIO_FILE_DETACHED;
    dio_file_drop_writes(destination, file);
}

void dio_file_disown(struct dio_destination *destination, struct dio_file *file)
{
    file->link = NULL;
    dio_list_remove(&file->in_link);
    dio_list_remove(&file->in_replies);
    if (dio_file_is_live(file) && !file->final_name)
        dio_file_detach(destination, file, -ECONNRESET);
    dio_file_review(destination, file);
}

void dio_destination_link_up(struct dio_link *link)
{
    dio_list_init(&link->files);
}

void dio_destination_link_down(struct dio_destination *destination, struct dio_link *link)
{
    dio_list_each (file, &link->files, struct dio_file, in_link)
        dio_file_disown(destination, file);
}

bool dio_destination_link_waits(const struct dio_link *link)
{
    dio_list_each (file, &link->files, struct dio_file, in_link) {
        if (file->in_job || !dio_list_empty(&file->job.in_queue) || !dio_list_empty(&file->writes))
            return true;
    }
    return false;
}

static struct dio_file *newest_epoch(struct dio_destination *destination, struct dio_stream_id id)
{
    struct dio_table_entry *entry =
        dio_table_find(&destination->newest_epochs, dio_in_epoch(id, 0));
    return entry ? DIO_CONTAINER(entry, struct dio_file, by_id) : NULL;
}

bool dio_destination_is_busy_with(struct dio_destination *destination, struct dio_stream_id stream)
{
    const struct dio_file *file = newest_epoch(destination, stream);
    return file && file->stage != DIO_FILE_ORPHANED;
}

static struct dio_file *new_file(struct dio_destination *destination, struct dio_link *link,
                                 const struct dio_message *message)
{
    size_t name_size = strlen(message->text) + 1;
    struct dio_file *file = calloc(1, sizeof *file + destination->storage_bytes + name_size);
    if (!file)
        return NULL;
    file->storage = file + 1;
    file->name =
        memcpy((char *)file->storage + destination->storage_bytes, message->text, name_size);
    file->id = message->stream;
    file->open = message->open;
    file->partial_epoch = message->stream.epoch;
    file->received = message->open.position;
    file->link = link;
    file->job.file = file;
    struct dio_list *nodes[] = {&file->in_all,     &file->in_link, &file->in_orphans,
                                &file->in_replies, &file->writes,  &file->job.in_queue};
    for (size_t i = 0; i < DIO_COUNT(nodes); i++)
        dio_list_init(nodes[i]);
    dio_list_move_to_end(&destination->all, &file->in_all);
    dio_list_move_to_end(&link->files, &file->in_link);
    return file;
}

/* Ends a file that has touched nothing on disk. */
static void refuse(struct dio_file *file, enum dio_message_type reply, int error,
                   const char *reason)
{
    file->stage = DIO_FILE_DONE;
    file->reply = reply;
    file->error = error;
    file->reason = reason;
}

/* Returns whether `successor` may go on in the older epoch's very file. It may not if a write is
 * under way there, or if a record may vouch for that file: a replay leaves it wrong for a while. */
static bool supersede(struct dio_destination *destination, struct dio_file *older,
                      const struct dio_file *successor)
{
    bool in_place = older->id.epoch == successor->open.partial_epoch &&
                    older->writes_running == 0 && !older->final_name &&
                    older->stage != DIO_FILE_DOOMED;
    dio_table_remove(&destination->newest_epochs, &older->by_id);
    if (older->stage < DIO_FILE_SEALING) {
        dio_file_detach(destination, older, DIO_ERROR_FENCED);
        dio_file_review(destination, older);
    }
    return in_place;
}

void dio_file_start_writing(struct dio_destination *destination, struct dio_file *file)
{
    if (file->open.withdrawn)
        dio_file_doom(destination, file, DIO_ERROR_ABORTED, "withdrawn");
    else if (file->open.data_lost)
        dio_file_doom(destination, file, -ENODATA,
                      "blocks acknowledged under ack=staged were lost before they were stored");
    else
        file->stage = DIO_FILE_OPENING;
}

static int on_open(struct dio_destination *destination, struct dio_link *link,
                   const struct dio_message *message, struct dio_file **taker)
{
    struct dio_file *other = newest_epoch(destination, message->stream);
    struct dio_file *file = new_file(destination, link, message);
    if (!file)
        return -ENOMEM;
    if (other && other->id.epoch >= file->id.epoch) {
        refuse(file, DIO_REWIND, DIO_ERROR_FENCED, NULL);
    } else if (!dio_name_is_normal(file->name)) {
        refuse(file, DIO_RESULT, -EINVAL, "the name is not a plain relative path");
    } else {
        file->in_place = other && supersede(destination, other, file);
        dio_table_insert(&destination->newest_epochs, &file->by_id, dio_in_epoch(file->id, 0));
        if (!file->open.may_have_committed)
            dio_file_start_writing(destination, file);
        if (taker)
            *taker = file;
    }
    dio_file_review(destination, file);
    return 0;
}

static int on_commit(struct dio_destination *destination, struct dio_file *file,
                     const struct dio_message *message)
{
    if (message->commit.position != file->received)
        return -EPROTO;
    if (!dio_name_is_normal(message->text)) {
        dio_file_doom(destination, file, -EINVAL, "the name is not a plain relative path");
        return 0;
    }
    file->commit = message->commit;
    file->final_name = dio_text_copy(message->text);
    return file->final_name ? 0 : -ENOMEM;
}

static int on_extent(struct dio_file *file, struct dio_write *write)
{
    if (write->extent.position != file->received)
        return -EPROTO;
    file->received += write->extent.length;
    write->job.file = file;
    dio_list_move_to_end(&file->writes, &write->in_file);
    if (!file->first_unissued)
        file->first_unissued = write;
    return 0;
}

/* An earlier epoch may turn out to have committed, which an abort must not hide. */
static void on_abort(struct dio_destination *destination, struct dio_file *file)
{
    if (file->stage == DIO_FILE_INVESTIGATING)
        file->is_aborted = true;
    else
        dio_file_doom(destination, file, DIO_ERROR_ABORTED, "aborted");
}

/* It is spent unless a file takes it. */
static void take_write(struct dio_destination *destination, struct dio_write *write,
                       const struct dio_extent *extent)
{
    *write = (struct dio_write){{DIO_JOB_WRITE}, *extent};
    dio_list_init(&write->job.in_queue);
    dio_list_init(&write->in_file);
    dio_list_move_to_end(&destination->spent, &write->in_file);
}

int dio_destination_receive(struct dio_destination *destination, struct dio_link *link,
                            const struct dio_message *message, struct dio_write *write,
                            struct dio_file **taker)
{
    if (message->type < DIO_OPEN || message->type > DIO_DETACH)
        return -EPROTO;
    if (message->type == DIO_OPEN)
        return on_open(destination, link, message, taker);
    if (message->type == DIO_EXTENT)
        take_write(destination, write, &message->extent);
    struct dio_file *file = newest_epoch(destination, message->stream);
    if (!file || file->id.epoch != message->stream.epoch || file->link != link ||
        !dio_file_is_live(file) || file->final_name)
        return 0; /* the sender has yet to hear how it ended */
    int error = 0;
    if (message->type == DIO_EXTENT)
        error = on_extent(file, write);
    else if (message->type == DIO_COMMIT)
        error = on_commit(destination, file, message);
    else if (message->type == DIO_ABORT)
        on_abort(destination, file);
    else
        dio_file_detach(destination, file, -ECONNRESET);
    if (taker && file->final_name)
        *taker = file;
    dio_file_review(destination, file);
    return error;
}

struct dio_write *dio_destination_next_spent(struct dio_destination *destination)
{
    struct dio_write *write = dio_list_first(&destination->spent, struct dio_write, in_file);
    if (write)
        dio_list_remove(&write->in_file);
    return write;
}

struct dio_file *dio_destination_next_to_reply(const struct dio_destination *destination)
{
    return dio_list_first(&destination->replies, struct dio_file, in_replies);
}

bool dio_destination_next_reply(struct dio_destination *destination, struct dio_link **link,
                                struct dio_message *message)
{
    struct dio_file *file = dio_destination_next_to_reply(destination);
    if (!file)
        return false;
    *link = file->link;
    *message = (struct dio_message){.type = file->reply, .stream = file->id};
    if (file->reply == DIO_ACK) {
        message->ack.durable = file->durable;
    } else {
        message->failure.error = file->error;
        message->text = file->reason;
    }
    file->reply = 0;
    dio_list_remove(&file->in_replies);
    if (message->type != DIO_ACK)
        dio_file_disown(destination, file);
    return true;
}
