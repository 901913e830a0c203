/*
 * An application for the Python tests to steer. It reads one command a line:
 *
 *     VERB SLOT NUMBER OFFSET TEXT
 *
 * where SLOT names one of its streams, and the verbs that write are followed by NUMBER bytes. It
 * answers each with "RESULT MESSAGE", where a question's message is its answer, and a read's is
 * followed by the bytes. Lent memory is freed as early as the API allows, so that a
 * sanitizer notices any later use.
 */
#include <dartio.h>

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SLOTS = 32768
};

struct loan {
    struct loan *next;
    char bytes[];
};

struct slot {
    dart_stream *stream;
    dart_ticket ticket;
    struct loan *loans;
};

struct command {
    char verb[16];
    struct slot *slot;
    double number;
    uint64_t offset;
    const char *text;
};

static dart_client *client;
static struct slot slots[SLOTS];
static char answer[64];
static char *bytes_read;

static int is(const struct command *command, const char *verb)
{
    return strcmp(command->verb, verb) == 0;
}

static void free_loans(struct slot *slot)
{
    while (slot->loans) {
        struct loan *next = slot->loans->next;
        free(slot->loans);
        slot->loans = next;
    }
}

static int write_bytes(const struct command *command)
{
    struct slot *slot = command->slot;
    size_t size = (size_t)command->number;
    struct loan *data = malloc(sizeof *data + size);
    if (!data || fread(data->bytes, 1, size, stdin) != size)
        exit(1);
    if (is(command, "lend")) {
        data->next = slot->loans;
        slot->loans = data;
        return dart_lend(slot->stream, data->bytes, size);
    }
    int result = is(command, "write")
                     ? dart_write(slot->stream, data->bytes, size)
                     : dart_pwrite(slot->stream, data->bytes, size, command->offset);
    free(data);
    return result;
}

static int end_stream(const struct command *command)
{
    struct slot *slot = command->slot;
    int result;
    if (is(command, "wait"))
        result = dart_wait(client, slot->ticket, command->number);
    else if (is(command, "close"))
        result = dart_close(slot->stream, &slot->ticket);
    else
        result = dart_abort(slot->stream);
    if (result != (is(command, "wait") ? -EAGAIN : 0) || is(command, "abort"))
        free_loans(slot);
    return result;
}

/* What the parent's other threads hold would look leaked in a child, which has none of them. */
static int is_child;

// NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*,readability-identifier-naming)
int __lsan_is_turned_off(void)
{
    return is_child;
}

/* The child tries the parent's client, and leaves through exit(), which runs destructors. */
static int use_in_child(dart_stream *stream)
{
    pid_t child = fork();
    if (child == 0) {
        is_child = 1;
        close(STDIN_FILENO);
        exit(stream ? -dart_write(stream, "!", 1) : -dart_open(client, "from-the-child", &stream));
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? -WEXITSTATUS(status) : 1;
}

/* The child takes over the script, until that tells it to exit. */
static int continue_in_child(void)
{
    pid_t child = fork();
    if (child == 0) {
        is_child = 1;
        return 0;
    }
    int status = 0;
    waitpid(child, &status, 0);
    return status;
}

static int ask(const struct command *command)
{
    if (is(command, "read")) {
        bytes_read = malloc((size_t)command->number + 1);
        return dart_read(client, command->text, bytes_read, (size_t)command->number,
                         command->offset);
    }
    uint64_t value = 0;
    uint32_t writers = 0;
    int result;
    if (is(command, "size"))
        result = dart_size(client, command->text, &value);
    else if (is(command, "latest_step"))
        result = dart_latest_step(client, command->text, command->offset, &value, &writers);
    else
        result = dart_next_step(client, command->text, command->offset, command->number, &value,
                                &writers);
    snprintf(answer, sizeof answer, "%" PRIu64 " %" PRIu32, value, writers);
    return result;
}

static int run(const struct command *command)
{
    if (is(command, "init"))
        return dart_init(command->text[0] ? command->text : NULL, &client);
    if (is(command, "open"))
        return dart_open(client, command->text, &command->slot->stream);
    if (is(command, "open_step"))
        return dart_open_step(client, command->text, command->offset, &command->slot->stream);
    if (is(command, "size") || is(command, "read") || is(command, "latest_step") ||
        is(command, "next_step"))
        return ask(command);
    if (is(command, "recall")) /* what the last question left in its arguments, even if it failed */
        return 0;
    if (is(command, "mark_failed"))
        return dart_mark_failed(client);
    if (is(command, "truncate"))
        return dart_truncate(command->slot->stream, command->offset);
    if (is(command, "write") || is(command, "pwrite") || is(command, "lend"))
        return write_bytes(command);
    if (is(command, "close") || is(command, "abort") || is(command, "wait"))
        return end_stream(command);
    if (is(command, "would_block"))
        return dart_would_block(client, (size_t)command->number);
    if (is(command, "phase"))
        return dart_phase(client, (dart_phase_kind)command->number);
    if (is(command, "fork"))
        return use_in_child(command->slot->stream);
    if (is(command, "enter_child"))
        return continue_in_child();
    if (is(command, "exit"))
        _exit(0);
    if (is(command, "system"))
        return system(command->text); // NOLINT(cert-env33-c): that it is harmless is the test
    return dart_finalize(client);
}

int main(void)
{
    char line[8192];
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        struct command command;
        char *rest = strchr(line, ' ');
        snprintf(command.verb, sizeof command.verb, "%.*s", (int)(rest - line), line);
        command.slot = &slots[strtoul(rest, &rest, 10) % SLOTS];
        command.number = strtod(rest, &rest);
        command.offset = strtoull(rest, &rest, 10);
        command.text = rest + 1;
        int result = run(&command);
        printf("%d %s\n", result, result < 0 ? dart_last_error() : answer);
        if (bytes_read && result == 0)
            fwrite(bytes_read, 1, (size_t)command.number, stdout);
        free(bytes_read);
        bytes_read = NULL;
        fflush(stdout);
    }
    return 0;
}
