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

/* h5py takes an enum of just these names for a bool. */
static hid_t boolean(void)
{
    hid_t truth = H5Tenum_create(H5T_NATIVE_INT8);
    H5Tenum_insert(truth, "FALSE", &(int8_t){0});
    H5Tenum_insert(truth, "TRUE", &(int8_t){1});
    return truth;
}

/* Equal to H5T_IEEE_F16LE or H5T_FLOAT_BFLOAT16LE, which older releases can store but not name. */
static hid_t half(size_t exponent_bits)
{
    size_t fraction_bits = 15 - exponent_bits;
    hid_t real = H5Tcopy(H5T_NATIVE_FLOAT);
    H5Tset_fields(real, 15, fraction_bits, exponent_bits, 0, fraction_bits);
    H5Tset_size(real, 2);
    H5Tset_ebias(real, ((size_t)1 << (exponent_bits - 1)) - 1);
    return real;
}

hid_t type_create(dart_type type)
{
    if (type == DART_BOOL)
        return boolean();
    if (type == DART_FLOAT16 || type == DART_BFLOAT16)
        return half(type == DART_FLOAT16 ? 5 : 8);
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
    static const uint16_t float16_nan = 0x7e00, bfloat16_nan = 0x7fc0;
    static const uint64_t zero;
    if (type == DART_FLOAT16 || type == DART_BFLOAT16)
        return type == DART_FLOAT16 ? &float16_nan : &bfloat16_nan;
    if (type == DART_FLOAT32 || type == DART_COMPLEX64)
        return floats;
    if (type == DART_FLOAT64 || type == DART_COMPLEX128)
        return doubles;
    return &zero;
}
