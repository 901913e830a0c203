#include "store/explain.h"

#include "base/error.h"
#include "store/generation.h"
#include "store/partial.h"
#include "store/tenure.h"

#include <stdio.h>

const char *dio_explain_tenure(int error)
{
    if (error == DIO_ERROR_RIVAL_RUN)
        return "another run that is still alive is writing this series; end it, or give this one "
               "another series or directory";
    if (error == DIO_ERROR_SUPERSEDED)
        return "a later run has taken over this series";
    return NULL;
}

static const char *describe(int error)
{
    switch (error) {
    case DIO_ERROR_NO_TARGET:
        return "a target is missing";
    case DIO_ERROR_OTHER_FILE_SYSTEM:
        return "that path leads to another file system now";
    case -ESTALE:
        return "the directory was removed, emptied or replaced while the file was on its way";
    case -ELOOP:
        return "the name passes through a symbolic link";
    default:
        return dio_strerror(error);
    }
}

struct dio_failure_place dio_failure_place_of(const struct dio_file *file)
{
    const struct dio_partial *partial = file->storage;
    if (file->stage != DIO_FILE_DONE || !partial->generation)
        return (struct dio_failure_place){0};
    const struct dio_directory *directory = &partial->generation->directory;
    return (struct dio_failure_place){
        directory->path, partial->is_placed ? directory->targets.homes[partial->target] : NULL};
}

void dio_explain_result(struct dio_message *result, struct dio_failure_place place,
                        char room[DIO_NAME_MAX_BYTES])
{
    int error = result->failure.error;
    if (result->text == dio_explain_tenure(error))
        result->failure.error = -EBUSY;
    if (!place.path || error == -ENODATA || error == -EINVAL ||
        result->text == dio_explain_tenure(error))
        return;
    if (place.home)
        snprintf(room, DIO_NAME_MAX_BYTES, "%s in %s (target %.*s): %s", result->text, place.path,
                 (int)(dio_path_last_part(place.home) - 1 - place.home), place.home,
                 describe(error));
    else
        snprintf(room, DIO_NAME_MAX_BYTES, "%s in %s: %s", result->text, place.path,
                 describe(error));
    result->text = room;
}
