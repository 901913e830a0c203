#include "net/contact.h"

#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADING "dartio-contact"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t\r"
#define FILE_MAX_BYTES ((uint64_t)(DIO_GROUP_MAX + 8) * (DIO_ADDRESS_BYTES + 16))

enum field {
    FIELD_HEADING = 1,
    FIELD_ROLE = 2,
    FIELD_IDENTITY = 4,
    FIELD_SECRET = 8,
    FIELD_ADDRESS = 16,
    FIELDS_ALL = 31,
};

const char *dio_role_name(enum dio_role role)
{
    return role == DIO_ROLE_SERVER ? "server" : "receiver";
}

int dio_contact_add(struct dio_contact *contact, const char *address)
{
    struct dio_endpoint_name name;
    if (strlen(address) >= DIO_ADDRESS_BYTES || dio_split_address(address, &name) != 0 ||
        name.port == 0)
        return dio_fail(-EINVAL, "'%s' is not HOST:PORT", address);
    if (contact->address_count == DIO_GROUP_MAX)
        return dio_fail(-EINVAL, "a group has at most %d servers", DIO_GROUP_MAX);
    struct dio_address *grown =
        realloc(contact->addresses, (contact->address_count + 1) * sizeof *grown);
    if (!grown)
        return dio_fail(-ENOMEM, "out of memory");
    contact->addresses = grown;
    snprintf(grown[contact->address_count++].text, DIO_ADDRESS_BYTES, "%s", address);
    return 0;
}

void dio_contact_remove(struct dio_contact *contact, size_t index)
{
    contact->address_count--;
    memmove(&contact->addresses[index], &contact->addresses[index + 1],
            (contact->address_count - index) * sizeof *contact->addresses);
}

size_t dio_contact_find(const struct dio_contact *contact, const char *address)
{
    size_t index = 0;
    while (index < contact->address_count && strcmp(contact->addresses[index].text, address) != 0)
        index++;
    return index;
}

void dio_contact_free(struct dio_contact *contact)
{
    free(contact->addresses);
    *contact = (struct dio_contact){0};
}

static bool is_hex(const char *text, size_t size_bytes)
{
    return strlen(text) == 2 * size_bytes && strspn(text, "0123456789abcdefABCDEF") == strlen(text);
}

static int parse_secret(const char *value, uint8_t secret[DIO_SECRET_BYTES])
{
    if (!is_hex(value, DIO_SECRET_BYTES))
        return dio_fail(-EINVAL, "the secret is not %d hex digits", 2 * DIO_SECRET_BYTES);
    for (size_t i = 0; i < DIO_SECRET_BYTES; i++)
        secret[i] = (uint8_t)strtoul((char[]){value[2 * i], value[2 * i + 1], '\0'}, NULL, 16);
    return FIELD_SECRET;
}

/* Returns the field that the line sets, 0 for one that a later release may have added, or an error.
 */
static int parse_field(const char *key, const char *value, struct dio_contact *contact)
{
    if (strcmp(key, HEADING) == 0)
        return strcmp(value, "1") == 0 ? FIELD_HEADING
                                       : dio_fail(-EINVAL, "its format is newer than this release");
    if (strcmp(key, "role") == 0)
        return strcmp(value, dio_role_name(contact->role)) == 0
                   ? FIELD_ROLE
                   : dio_fail(-EINVAL, "it is a %s's, not a %s's", value,
                              dio_role_name(contact->role));
    if (strcmp(key, "identity") == 0) {
        contact->credentials.identity = strtoull(value, NULL, 16);
        return is_hex(value, sizeof(uint64_t))
                   ? FIELD_IDENTITY
                   : dio_fail(-EINVAL, "the identity is not 16 hex digits");
    }
    if (strcmp(key, "secret") == 0)
        return parse_secret(value, contact->credentials.secret);
    if (strcmp(key, "address") == 0) {
        int error = dio_contact_add(contact, value);
        return error ? error : FIELD_ADDRESS;
    }
    return 0;
}

static int parse_lines(char *text, struct dio_contact *contact)
{
    int seen = 0;
    char *lines;
    for (char *line = strtok_r(text, "\n", &lines); line; line = strtok_r(NULL, "\n", &lines)) {
        char *words;
        const char *key = strtok_r(line, BLANKS, &words);
        const char *value = key ? strtok_r(NULL, BLANKS, &words) : NULL;
        int field = value ? parse_field(key, value, contact) : 0;
        if (field < 0)
            return field;
        seen |= field;
    }
    if (!(seen & FIELD_HEADING))
        return dio_fail(-EINVAL, "it is not a dartio contact file");
    if (seen != FIELDS_ALL)
        return dio_fail(-EINVAL, "it lacks its role, identity, secret or address");
    return 0;
}

int dio_contact_parse(const char *text, size_t size, enum dio_role role,
                      struct dio_contact *contact)
{
    *contact = (struct dio_contact){.role = role};
    if (size == 0)
        return dio_fail(-ENOENT, "it is empty");
    char *copy = strndup(text, size);
    if (!copy)
        return dio_fail(-ENOMEM, "out of memory");
    size_t mark_size = strlen(BYTE_ORDER_MARK);
    int error =
        parse_lines(strncmp(copy, BYTE_ORDER_MARK, mark_size) ? copy : copy + mark_size, contact);
    free(copy);
    if (error)
        dio_contact_free(contact);
    return error;
}

static int read_from(int fd, enum dio_role role, struct dio_contact *contact)
{
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size > FILE_MAX_BYTES)
        return dio_fail(-EINVAL, "it is not a dartio contact file");
    size_t size = (size_t)status.st_size;
    char *text = malloc(size + 1);
    int error = text ? dio_read_at(fd, text, &size, 0) : -ENOMEM;
    if (error)
        dio_fail(error, "%s", dio_strerror(error));
    else
        error = dio_contact_parse(text, size, role, contact);
    free(text);
    return error;
}

int dio_contact_read(const char *path, enum dio_role role, struct dio_contact *contact)
{
    *contact = (struct dio_contact){0};
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    dio_refresh_directory(dirname(copy));
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return dio_fail_errno("contact file %s", path);
    int error = read_from(fd, role, contact);
    close(fd);
    return error ? dio_fail(error, "contact file %s: %s", path, dio_error_text()) : 0;
}

static void print_contact(FILE *file, const struct dio_contact *contact)
{
    fprintf(file, HEADING " 1\nrole %s\nidentity %016" PRIx64 "\nsecret ",
            dio_role_name(contact->role), contact->credentials.identity);
    for (size_t i = 0; i < DIO_SECRET_BYTES; i++)
        fprintf(file, "%02x", contact->credentials.secret[i]);
    fputc('\n', file);
    for (size_t i = 0; i < contact->address_count; i++)
        fprintf(file, "address %s\n", contact->addresses[i].text);
}

int dio_contact_write(int fd, const struct dio_contact *contact)
{
    char *text = NULL;
    size_t size;
    FILE *file = open_memstream(&text, &size);
    if (!file)
        return -ENOMEM;
    print_contact(file, contact);
    int error = fclose(file) == 0 ? dio_write_at(fd, text, size, 0) : -ENOMEM;
    free(text);
    return error;
}
