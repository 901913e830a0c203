/* dartio-copy sends files that exist already straight to a receiver: docs/reference/copy.md. */
#include "base/array.h"
#include "base/daemon.h"
#include "base/error.h"
#include "copy/session.h"
#include "core/name.h"
#include "net/contact.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

typedef DIO_ARRAY(char *) words;

struct options {
    struct session_config session;
    const char *into;
    words paths; /* the last is NULL */
};

static bool takes_next_word(const struct dio_option *table, const char *word)
{
    const struct dio_option *option = word[1] == '-' ? dio_option_find(table, word + 2) : NULL;
    return option && !option->flag;
}

/* Paths may stand anywhere among the options. After "--" all words are paths. */
static void parse_words(char **argv, const char *usage, const struct dio_option *table,
                        words *paths)
{
    words others = {0};
    dio_array_add(&others, argv[0]);
    bool only_paths = false;
    for (char **word = argv + 1; *word; word++) {
        if (only_paths || (*word)[0] != '-') {
            dio_array_add(paths, *word);
        } else if (strcmp(*word, "--") == 0) {
            only_paths = true;
        } else {
            dio_array_add(&others, *word);
            if (word[1] && takes_next_word(table, *word))
                dio_array_add(&others, *++word);
        }
    }
    dio_array_add(paths, NULL);
    dio_array_add(&others, NULL);
    dio_parse_command_line((int)others.count - 1, others.items, usage, table);
    free(others.items);
}

static void check_into(const char *into)
{
    char typed[DIO_NAME_MAX_BYTES + 2], normal[DIO_NAME_MAX_BYTES + 1];
    const char *reason;
    snprintf(typed, sizeof typed, "%s/x", into);
    if (dio_name_normalize(typed, normal, &reason) != 0)
        dio_exit_usage("--into %s: %s", into, reason);
}

static void check_arguments(const struct options *options)
{
    if (!options->session.contact_path)
        dio_exit_usage("--to FILE is required; see --help");
    if (!options->paths.items[0])
        dio_exit_usage("name at least one file or directory; see --help");
    check_into(options->into);
    struct stat status;
    for (char *const *path = options->paths.items; *path; path++) {
        if (stat(*path, &status) != 0)
            dio_exit_usage("%s: %s", *path, dio_strerror(-errno));
    }
    struct dio_contact contact;
    if (dio_contact_read(options->session.contact_path, DIO_ROLE_RECEIVER, &contact) != 0)
        dio_die(2);
    dio_contact_free(&contact);
}

static struct options parse_options(char **argv)
{
    struct options options = {{.link = DIO_LINK_DEFAULTS, .timeout_ns = 60 * DIO_SECOND_NS}, "."};
    struct session_config *session = &options.session;
    const struct dio_option table[] = {
        {"to", "FILE", "the receiver's contact file", .text = &session->contact_path},
        {"into", "DIR", "a directory within the receiver's (.)", .text = &options.into},
        {"timeout", "DURATION", "give up after so long without progress (60s)",
         .number = &session->timeout_ns, DIO_QUANTITY_NANOSECONDS, DIO_TIMEOUT_MIN_NS,
         DIO_TIMEOUT_MAX_NS},
        DIO_SENDER_OPTIONS(&session->link),
        {NULL},
    };
    parse_words(argv,
                "usage: dartio-copy --to FILE [--into DIR] [...] PATH...\n\n"
                "Sends files and directory trees to a receiver, as cp -a would copy them.\n"
                "After an interruption, the same command sends only the remainder.",
                table, &options.paths);
    check_arguments(&options);
    dio_link_options_validate(&session->link);
    return options;
}

static void add_up(struct walk walk, struct progress *progress)
{
    for (struct found_file found; walk_next(&walk, &found);)
        progress->total_bytes +=
            S_ISREG(found.status->st_mode) ? (uint64_t)found.status->st_size : 0;
}

int main(int argc, char **argv)
{
    (void)argc;
    struct options options = parse_options(argv);
    struct progress progress;
    progress_start(&progress, dio_daemon_start());
    if (progress.has_bar)
        add_up((struct walk){options.paths.items, options.into}, &progress);
    struct walk walk = {options.paths.items, options.into, &progress};
    session_run(&options.session, &walk, &progress);
    progress_finish(&progress);
    free(options.paths.items);
    return progress.failures > 0;
}
