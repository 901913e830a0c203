/* Attributes, as h5py would have written them: text and single values are scalars. */
#include "hdf5/file.h"

static void write_attribute(hid_t object, const dart_attribute *attribute)
{
    bool is_text = attribute->type == DART_TEXT;
    hid_t type = type_create(attribute->type);
    hid_t space = is_text || attribute->count == 1
                      ? H5Screate(H5S_SCALAR)
                      : H5Screate_simple(1, &(hsize_t){attribute->count}, NULL);
    hid_t naming = H5Pcreate(H5P_ATTRIBUTE_CREATE);
    H5Pset_char_encoding(naming, H5T_CSET_UTF8);
    hid_t id = H5Acreate2(object, attribute->name, type, space, naming, H5P_DEFAULT);
    H5Awrite(id, type, is_text ? (const void *)&attribute->values : attribute->values);
    H5Aclose(id);
    H5Pclose(naming);
    H5Sclose(space);
    H5Tclose(type);
}

/* A name that is taken keeps its value. */
void attributes_write(struct file *file, hid_t object, const dart_attribute *attributes,
                      size_t count)
{
    for (size_t i = 0; i < count && !file->error; i++) {
        if (H5Aexists(object, attributes[i].name) == 0)
            write_attribute(object, &attributes[i]);
    }
}
