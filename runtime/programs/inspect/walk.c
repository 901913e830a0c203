/* Goes through the directories, with the entries of each side by side. */
#include "inspect/inventory.h"

struct directory {
    struct inventory *inventory;
    const char *path;
    int fd;
    bool has_manifests;
    dio_numbers ranks; /* the entries that are numbers */
    name_list others;
};

static bool parse_rank(const char *entry, uint64_t *rank)
{
    return dio_parse_step_number(entry, strlen(entry), rank) && *rank < DIO_NO_RANK;
}

static int take_entry(void *context, const char *entry)
{
    struct directory *directory = context;
    uint64_t number;
    if (parse_rank(entry, &number))
        dio_array_add(&directory->ranks, number);
    else if (dio_parse_segment_name(DIO_MANIFEST, entry, &number))
        directory->has_manifests = true;
    else
        dio_array_add(&directory->others, must_format("%s", entry));
    return 0;
}

static bool walk_directory(struct inventory *inventory, int parent, const char *entry,
                           const char *path);

enum finding {
    FOUND_NOTHING,
    FOUND_FILE,
    FOUND_STEP,
    FOUND_DIRECTORY,
};

/* A link may lead to a target. What cannot be told counts as a file, whose opening will say why. */
/* NOLINTNEXTLINE(misc-no-recursion): names are bounded, and so is the depth */
static enum finding visit(struct inventory *inventory, int parent, const char *name,
                          bool may_be_part)
{
    const char *entry = dio_path_last_part(name);
    struct dio_file_status status = {0};
    int error = dio_path_status_in(inventory->catalog->root, parent, entry, &status);
    if (!error && S_ISDIR(status.mode)) {
        char *path = must_format("%s/", name);
        bool is_step = walk_directory(inventory, parent, entry, path);
        free(path);
        return is_step ? FOUND_STEP : FOUND_DIRECTORY;
    }
    bool is_file = S_ISREG(status.mode) || (may_be_part && S_ISLNK(status.mode));
    if (error ? error == -ENOENT : !is_file)
        return FOUND_NOTHING;
    inventory_add(inventory,
                  (struct item){must_format("%s", name), ITEM_UNCHECKED, may_be_part || error, NULL,
                                .file = {may_be_part ? 0 : status.inode, status.birth_ns},
                                .size_bytes = status.size_bytes});
    return FOUND_FILE;
}

static int visit_entry(void *context, size_t index) /* NOLINT(misc-no-recursion) */
{
    const struct directory *directory = context;
    bool is_rank = index >= directory->others.count;
    char *name = must_format(
        "%s%s", directory->path,
        is_rank ? dio_rank_name(directory->ranks.items[index - directory->others.count]).text
                : directory->others.items[index]);
    if (dio_name_is_normal(name))
        visit(directory->inventory, directory->fd, name, is_rank && directory->has_manifests);
    free(name);
    return 0;
}

/* Returns whether it has manifests. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool walk_directory(struct inventory *inventory, int parent, const char *entry,
                           const char *path)
{
    struct directory directory = {inventory, path, dio_path_open_directory(parent, entry, false)};
    int error =
        directory.fd < 0 ? directory.fd : dio_fs_list(directory.fd, "", take_entry, &directory);
    if (error && !dio_fs_is_gone(error)) {
        dio_fail(error, "cannot list it: %s", dio_strerror(error));
        inventory_add(inventory, item_of_directory(path, ITEM_UNREADABLE));
    }
    add_step(inventory, path, directory.has_manifests, &directory.ranks);
    dio_parallel_for(inventory->catalog->parallel, directory.others.count + directory.ranks.count,
                     visit_entry, &directory);
    dio_fs_close(&directory.fd);
    for (size_t i = 0; i < directory.others.count; i++)
        free(directory.others.items[i]);
    free(directory.others.items);
    free(directory.ranks.items);
    return directory.has_manifests;
}

void walk_all(struct inventory *inventory)
{
    inventory->is_open_ended = true;
    walk_directory(inventory, inventory->catalog->root, ".", "");
}

/* Returns whether the manifests beside it miss the part. */
static bool add_if_missing(struct inventory *inventory, const struct dio_folder *step,
                           uint64_t rank)
{
    item_list missing = {0};
    find_missing_parts(inventory->catalog, step, (dio_numbers){&rank, 1}, &missing);
    for (size_t i = 0; i < missing.count; i++)
        inventory_add(inventory, missing.items[i]);
    free(missing.items);
    return missing.count > 0;
}

static bool has_manifests(const struct dio_folder *folder)
{
    struct dio_step_listing listing;
    bool has_any = dio_step_list(folder->fd, &listing) == 0 && listing.manifests.count > 0;
    dio_step_listing_free(&listing);
    return has_any;
}

void walk_name(struct inventory *inventory, const char *name)
{
    struct dio_catalog *catalog = inventory->catalog;
    struct dio_folder *parent;
    int error = dio_folder_find(&catalog->folders, name, DIO_FOLDER_READ, &parent);
    if (error && error != -ENOENT && error != -ENOTDIR && error != -ELOOP) {
        struct item item = {must_format("%s", name)};
        dio_fail(error, "cannot open its directory: %s", dio_strerror(error));
        item_fail(&item, ITEM_UNREADABLE);
        inventory_add(inventory, item);
    }
    uint64_t rank;
    bool is_rank = !error && parse_rank(dio_path_last_part(name), &rank);
    enum finding found = error ? FOUND_NOTHING : visit(inventory, parent->fd, name, is_rank);
    if (is_rank && found == FOUND_NOTHING && add_if_missing(inventory, parent, rank))
        found = FOUND_FILE;
    if (found == FOUND_NOTHING || found == FOUND_DIRECTORY)
        inventory->is_open_ended = true;
    /* In a copy of a series, nothing else shows that a named part is dartio's. */
    if (is_rank && found == FOUND_FILE && !dio_path_exists(catalog->root, DIO_RESERVED_PREFIX) &&
        has_manifests(parent))
        inventory->has_met_manifests = true;
    dio_folder_release(&parent);
}
