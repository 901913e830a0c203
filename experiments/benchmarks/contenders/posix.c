/* What applications do without a library. */
#include "contender.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static void allocate_buffer(struct client *client)
{
    client->state = warm_memory(BLOCK_BYTES);
}

static void put_by_fwrite(struct client *client, uint64_t file, const uint8_t *bytes)
{
    uint64_t size_bytes = client->job->file_bytes, write_bytes = client->job->write_bytes;
    FILE *out = fopen(file_path(client->job, file, "").text, "w");
    require(out && setvbuf(out, client->state, _IOFBF, BLOCK_BYTES) == 0, "fopen");
    for (uint64_t done = 0; done < size_bytes; done += write_bytes) {
        if (fwrite(bytes + done, dio_min(write_bytes, size_bytes - done), 1, out) != 1)
            require(false, "fwrite");
    }
    require(fclose(out) == 0, "fclose");
}

static void write_file(const char *path, const uint8_t *bytes, uint64_t size_bytes,
                       int (*sync)(int))
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    require(fd >= 0, path);
    for (uint64_t done = 0; done < size_bytes;) {
        ssize_t count = write(fd, bytes + done, dio_min(BLOCK_BYTES, size_bytes - done));
        require(count > 0, path);
        done += (uint64_t)count;
    }
    require((!sync || sync(fd) == 0) && close(fd) == 0, path);
}

static void put_in_cache(struct client *client, uint64_t file, const uint8_t *bytes)
{
    write_file(file_path(client->job, file, "").text, bytes, client->job->file_bytes, NULL);
}

static void put_on_disk(struct client *client, uint64_t file, const uint8_t *bytes)
{
    write_file(file_path(client->job, file, "").text, bytes, client->job->file_bytes, fsync);
}

static void put_data_on_disk(struct client *client, uint64_t file, const uint8_t *bytes)
{
    write_file(file_path(client->job, file, "").text, bytes, client->job->file_bytes, fdatasync);
}

/* The directory is not synced, so this promises less than dartio does. */
static void put_atomically(struct client *client, uint64_t file, const uint8_t *bytes)
{
    struct path partial = file_path(client->job, file, ".partial");
    write_file(partial.text, bytes, client->job->file_bytes, fsync);
    require(rename(partial.text, file_path(client->job, file, "").text) == 0, "rename");
}

/* Under interception, this returns when the job's changes have landed. */
static void sync_directory(struct client *client)
{
    int fd = open(client->job->directory, O_RDONLY | O_DIRECTORY);
    require(fd >= 0 && fsync(fd) == 0 && close(fd) == 0, client->job->directory);
}

static void allocate_file(struct client *client)
{
    client->state = warm_memory(client->job->file_bytes);
}

static void read_back(struct client *client, uint64_t file, const uint8_t *expected)
{
    (void)expected;
    uint64_t size_bytes = client->job->file_bytes;
    uint8_t *bytes = client->state;
    struct path path = file_path(client->job, file, "");
    struct stat status = {0};
    int fd = open(path.text, O_RDONLY);
    require(fd >= 0 && fstat(fd, &status) == 0, path.text);
    payload_check_size(client->job, file, (uint64_t)status.st_size);
    for (uint64_t done = 0; done < size_bytes;) {
        ssize_t count = read(fd, bytes + done, dio_min(BLOCK_BYTES, size_bytes - done));
        require(count > 0, path.text);
        done += (uint64_t)count;
    }
    require(close(fd) == 0, path.text);
    payload_spot_check(bytes, file, 0, size_bytes);
}

static void put_nothing(struct client *client, uint64_t file, const uint8_t *bytes)
{
    (void)client, (void)file, (void)bytes;
}

const struct contender contenders[] = {
    {"fwrite", .join = allocate_buffer, .put = put_by_fwrite, .verify = payload_verify_files},
    {"write", .put = put_in_cache, .verify = payload_verify_files},
    {"settle", .put = put_in_cache, .drain = sync_directory, .verify = payload_verify_files},
    {"fsync", .put = put_on_disk, .verify = payload_verify_files},
    {"fdatasync", .put = put_data_on_disk, .verify = payload_verify_files},
    {"rename", .put = put_atomically, .verify = payload_verify_files},
    {"read", .join = allocate_file, .put = read_back},
    {"verify", .put = put_nothing, .verify = payload_verify_files},
    {0},
};
