/* The file's format and driver, and HDF5's stack of errors as one line. */
#include "hdf5/file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The innermost entry has the cause. For a system call it is a dump of many values, of which only
 * the errno matters. */
static herr_t take_innermost(unsigned depth, const H5E_error2_t *entry, void *context)
{
    (void)depth;
    static const char marker[] = "errno = ";
    struct file *file = context;
    const char *words = entry->desc ? entry->desc : "", *found = strstr(words, marker);
    int number = found ? (int)strtol(found + strlen(marker), NULL, 10) : 0;
    if (number > 0) {
        file->error = -number;
        words = strerror(number);
    }
    snprintf(file->complaint->text, sizeof file->complaint->text, "HDF5 cannot write %s: %.*s",
             file->subject, (int)strcspn(words, "\n"), words);
    return 1; /* ends the walk */
}

static herr_t note_failure(hid_t stack, void *context)
{
    struct file *file = context;
    if (file->error)
        return 0;
    file->error = -EIO;
    return H5Ewalk2(stack, H5E_WALK_UPWARD, take_innermost, file);
}

void file_create(struct file *file, const char *path, dart_complaint *complaint)
{
    *file = (struct file){.subject = "the file", .complaint = complaint};
    H5dont_atexit(); /* its exit handler crashes on a file that failed to close */
    H5Eset_auto2(H5E_DEFAULT, note_failure, file);

    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_sec2(access); /* one plain file, whatever HDF5_DRIVER says */
    H5Pset_libver_bounds(access, H5F_LIBVER_V18, H5F_LIBVER_V18);
    /* Nobody else knows of the file yet, and Lustre may be mounted without flock. */
    H5Pset_file_locking(access, false, true);
    file->id = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    H5Pclose(access);
}

int file_close(struct file *file)
{
    file->subject = "the file";
    H5Fclose(file->id);
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    return file->error;
}
