/* dartio's types as HDF5's. */
#include "hdf5/file.h"

#include <math.h>

/* h5py takes a compound of just these names for a complex number. */
static hid_t complex_of(hid_t real)
{
    size_t real_bytes = H5Tget_size(real);
    hid_t pair = H5Tcreate(H5T_COMPOUND, 2 * real_bytes);
    H5Tinsert(pair, "r", 0, real);
    H5Tinsert(pair, "i", real_bytes, real);
    return pair;
}

/* Of variable length, for h5py gives a string of fixed length as bytes. */
static hid_t text(void)
{
    hid_t string = H5Tcopy(H5T_C_S1);
    H5Tset_size(string, H5T_VARIABLE);
    H5Tset_cset(string, H5T_CSET_UTF8);
    return string;
}

hid_t type_create(dart_type type)
{
    if (type == DART_TEXT)
        return text();
    if (type == DART_COMPLEX64 || type == DART_COMPLEX128)
        return complex_of(type == DART_COMPLEX64 ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE);
    const hid_t numbers[] = {
        [DART_INT8] = H5T_NATIVE_INT8,     [DART_UINT8] = H5T_NATIVE_UINT8,
        [DART_INT16] = H5T_NATIVE_INT16,   [DART_UINT16] = H5T_NATIVE_UINT16,
        [DART_INT32] = H5T_NATIVE_INT32,   [DART_UINT32] = H5T_NATIVE_UINT32,
        [DART_INT64] = H5T_NATIVE_INT64,   [DART_UINT64] = H5T_NATIVE_UINT64,
        [DART_FLOAT32] = H5T_NATIVE_FLOAT, [DART_FLOAT64] = H5T_NATIVE_DOUBLE,
    };
    return H5Tcopy(numbers[type]);
}

const void *type_filler(dart_type type)
{
    static const float floats[] = {NAN, NAN};
    static const double doubles[] = {NAN, NAN};
    static const uint64_t zero;
    if (type == DART_FLOAT32 || type == DART_COMPLEX64)
        return floats;
    if (type == DART_FLOAT64 || type == DART_COMPLEX128)
        return doubles;
    return &zero;
}
