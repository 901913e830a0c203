/* dartio-inspect does the work of `dartio ls` and `dartio verify`: docs/reference/restart.md. */
#include "base/error.h"
#include "base/options.h"
#include "core/name.h"
#include "inspect/inventory.h"

#include <stdio.h>

static int add_name(void *names, const char *typed)
{
    char trimmed[DIO_NAME_MAX_BYTES + 2];
    snprintf(trimmed, sizeof trimmed, "%s", typed);
    for (size_t end = strlen(trimmed); end > 1 && trimmed[end - 1] == '/'; end--)
        trimmed[end - 1] = '\0';
    char *normal = dio_must_allocate(DIO_NAME_MAX_BYTES + 1);
    dio_array_add((name_list *)names, normal);
    const char *reason;
    int error = dio_name_normalize(trimmed, normal, &reason);
    return error ? dio_fail(error, "%s: %s", typed, reason) : 0;
}

int main(int argc, char **argv)
{
    const char *path = NULL;
    bool verifies = false;
    name_list names = {0};
    const struct dio_option options[] = {
        {"dir", "DIR", "the destination, which is only read", .text = &path},
        {"verify", NULL, "read the files against their checksums", .flag = &verifies},
        {"name", "NAME", "verify only this file, step or series; repeatable", .each = add_name,
         .context = &names},
        {NULL},
    };
    dio_parse_command_line(argc, argv,
                           "Usage: dartio-inspect --dir DIR [--verify [--name NAME]...]\n"
                           "Lists or verifies a destination, as lines of JSON.",
                           options);
    if (!path || (names.count > 0 && !verifies))
        dio_exit_usage("%s; see --help", path ? "--name needs --verify" : "--dir is required");

    struct dio_catalog catalog;
    dio_catalog_open(&catalog, path);
    struct inventory inventory;
    inventory_init(&inventory, &catalog, names);
    int status = verifies ? verify(&inventory) : list(&inventory);
    inventory_free(&inventory);
    dio_catalog_close(&catalog);
    for (size_t i = 0; i < names.count; i++)
        free(names.items[i]);
    free(names.items);
    return status;
}
