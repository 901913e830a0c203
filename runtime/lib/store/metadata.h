/* What a copy keeps beside bytes: modes, times, directories and symbolic links. */
#pragma once

#include "core/message.h"
#include "store/directory.h"
#include "store/path.h"

/* These two return a negative errno, without a message, and do nothing if it has no such part. */
int dio_metadata_set_mode(int fd, const struct dio_metadata *metadata);
int dio_metadata_set_times(int fd, const struct dio_metadata *metadata);

/* Whether setting both would change nothing. */
bool dio_has_metadata(int fd, const struct dio_metadata *metadata);

/* Changes whenever anybody replaces or touches the file. */
uint64_t dio_metadata_version(const struct dio_file_status *status);

/* These carry out the requests of their names, and fail with a message. */
int dio_make_directory(const struct dio_directory *directory, const struct dio_message *request);
int dio_make_link(const struct dio_directory *directory, const struct dio_message *request);
int dio_set_metadata(const struct dio_directory *directory, const struct dio_message *request);
