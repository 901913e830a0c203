/* OpenSSL works on a pair of buffers, and this file moves them to and from the socket. That takes
 * one system call for many records, and never raises SIGPIPE. */
#include "net/tls.h"

#include "base/daemon.h"
#include "base/error.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

/* Both hash with SHA-256, so one key serves either. */
#define AES "TLS_AES_128_GCM_SHA256"
#define CHACHA "TLS_CHACHA20_POLY1305_SHA256"

enum {
    BATCH_BYTES = 128 * 1024, /* small enough to stay in the cache */
    SEALED_BATCH_BYTES = BATCH_BYTES + 4096,

    /* AES-GCM wears out after some 360 GiB (RFC 8446, 5.5), and OpenSSL leaves that to us. A new
     * key costs microseconds, so it comes often enough for every large transfer to exercise it. */
    KEY_LIFE_BYTES = 64 * 1024 * 1024,
};

static const unsigned char key_name[] = {'d', 'a', 'r', 't', 'i', 'o'};

struct tls {
    struct dio_cipher cipher;
    int socket;
    uint8_t key[DIO_PROOF_BYTES];
    pthread_mutex_t lock; /* a channel's reader and its writer may be two threads */
    SSL *ssl;
    BIO *wire;
    size_t key_age_bytes;
};

static struct tls *self_of(struct dio_cipher *cipher)
{
    return DIO_CONTAINER(cipher, struct tls, cipher);
}

static bool has_aes_instructions(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_supports("aes");
#elif defined(__aarch64__)
    return getauxval(AT_HWCAP) & HWCAP_AES;
#else
    return true;
#endif
}

static int make_session(SSL *ssl, SSL_SESSION **session)
{
    const struct tls *tls = SSL_get_app_data(ssl);
    const SSL_CIPHER *suite = SSL_CIPHER_find(ssl, (const unsigned char[]){0x13, 0x01}); /* AES */
    *session = SSL_SESSION_new();
    if (*session && suite && SSL_SESSION_set1_master_key(*session, tls->key, sizeof tls->key) &&
        SSL_SESSION_set_cipher(*session, suite) &&
        SSL_SESSION_set_protocol_version(*session, TLS1_3_VERSION))
        return 1;
    SSL_SESSION_free(*session);
    *session = NULL;
    return 0;
}

static int offer_key(SSL *ssl, const EVP_MD *hash, const unsigned char **name, size_t *name_size,
                     SSL_SESSION **session)
{
    (void)hash;
    *name = key_name;
    *name_size = sizeof key_name;
    return make_session(ssl, session);
}

static int find_key(SSL *ssl, const unsigned char *name, size_t name_size, SSL_SESSION **session)
{
    return name_size == sizeof key_name && memcmp(name, key_name, name_size) == 0 &&
           make_session(ssl, session);
}

static SSL_CTX *context;

/* ChaCha20 is chosen if either end lacks instructions for AES. */
static void make_context(void)
{
    SSL_CTX *made = SSL_CTX_new(TLS_method());
    if (!made || !SSL_CTX_set_min_proto_version(made, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(made, has_aes_instructions() ? AES ":" CHACHA : CHACHA ":" AES)) {
        SSL_CTX_free(made);
        return;
    }
    SSL_CTX_set_options(made, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_clear_options(made, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
    SSL_CTX_set_num_tickets(made, 0);
    SSL_CTX_set_session_cache_mode(made, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_psk_use_session_callback(made, offer_key);
    SSL_CTX_set_psk_find_session_callback(made, find_key);
    context = made;
}

static int fail_in_openssl(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    ERR_clear_error();
    return dio_fail(-EPROTO, "%s", reason ? reason : "the peer ended it");
}

/* Sends what has been sealed. */
static int drain(struct tls *tls)
{
    char *bytes;
    for (int size; (size = BIO_nread0(tls->wire, &bytes)) > 0;) {
        ssize_t count = send(tls->socket, bytes, (size_t)size, MSG_NOSIGNAL);
        if (count < 0)
            return -errno;
        BIO_nread(tls->wire, &bytes, (int)count);
    }
    return 0;
}

/* After a call that did not succeed. Returns 0 if more has come, and the call is worth repeating.
 */
static int feed(struct tls *tls, int result)
{
    if (SSL_get_error(tls->ssl, result) != SSL_ERROR_WANT_READ)
        return fail_in_openssl();
    char *room;
    int size = BIO_nwrite0(tls->wire, &room);
    ssize_t count = dio_receive_some(tls->socket, (uint8_t *)room, (size_t)size);
    if (count < 0)
        return (int)count;
    BIO_nwrite(tls->wire, &room, (int)count);
    return 0;
}

static ssize_t open_some(struct dio_cipher *cipher, uint8_t *bytes, size_t size)
{
    struct tls *tls = self_of(cipher);
    size_t count = 0;
    int error = 0;
    pthread_mutex_lock(&tls->lock);
    while (!error && !SSL_read_ex(tls->ssl, bytes, size, &count))
        error = feed(tls, 0);
    pthread_mutex_unlock(&tls->lock);
    return error ? error : (ssize_t)count;
}

static int renew_worn_key(struct tls *tls)
{
    if (tls->key_age_bytes < KEY_LIFE_BYTES)
        return 0;
    tls->key_age_bytes = 0;
    bool renewed = SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED) == 1 &&
                   SSL_do_handshake(tls->ssl) == 1;
    return renewed ? 0 : fail_in_openssl();
}

/* Only into an empty buffer, where a batch is sure to fit. */
static ssize_t seal_some(struct dio_cipher *cipher, const struct iovec *parts, size_t part_count)
{
    struct tls *tls = self_of(cipher);
    size_t taken = 0;
    pthread_mutex_lock(&tls->lock);
    int error = drain(tls);
    if (!error && part_count > 0)
        error = renew_worn_key(tls);
    for (size_t i = 0; i < part_count && !error; i++) {
        size_t size = dio_min(parts[i].iov_len, BATCH_BYTES - taken);
        if (size > 0 && SSL_write(tls->ssl, parts[i].iov_base, (int)size) <= 0)
            error = fail_in_openssl();
        taken += size;
    }
    tls->key_age_bytes += taken;
    pthread_mutex_unlock(&tls->lock);
    return error ? error : (ssize_t)taken;
}

static void destroy(struct dio_cipher *cipher)
{
    struct tls *tls = self_of(cipher);
    SSL_free(tls->ssl);
    BIO_free(tls->wire);
    pthread_mutex_destroy(&tls->lock);
    OPENSSL_cleanse(tls->key, sizeof tls->key);
    free(tls);
}

int dio_tls_begin(struct dio_channel *channel, enum dio_tls_side side,
                  const uint8_t key[DIO_PROOF_BYTES])
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_context);
    if (channel->input_start != channel->input_end)
        return dio_fail(-EPROTO, "unencrypted bytes came before the handshake");
    struct tls *tls = dio_must_allocate(sizeof *tls);
    *tls = (struct tls){{open_some, seal_some, destroy}, channel->socket};
    memcpy(tls->key, key, sizeof tls->key);
    pthread_mutex_init(&tls->lock, NULL);
    channel->cipher = &tls->cipher;

    BIO *inner;
    tls->ssl = SSL_new(context);
    if (!tls->ssl || !BIO_new_bio_pair(&inner, SEALED_BATCH_BYTES, &tls->wire, SEALED_BATCH_BYTES))
        return fail_in_openssl();
    SSL_set_bio(tls->ssl, inner, inner);
    SSL_set_app_data(tls->ssl, tls);
    if (side == DIO_TLS_DAEMON) {
        SSL_set_accept_state(tls->ssl);
        return 0;
    }
    SSL_set_verify(tls->ssl, SSL_VERIFY_PEER, NULL); /* and no certificate is trusted */
    SSL_set_connect_state(tls->ssl);
    return 0;
}

/* A fresh socket always has room for the few hundred bytes of a handshake. */
int dio_tls_shake_hands(struct dio_channel *channel)
{
    struct tls *tls = self_of(channel->cipher);
    int error = 0;
    for (int result = 0; !error && result != 1;) {
        ERR_clear_error();
        result = SSL_do_handshake(tls->ssl);
        error = drain(tls);
        if (!error && result != 1)
            error = feed(tls, result);
    }
    if (error)
        return error == -EPROTO ? error : dio_fail(error, "%s", dio_strerror(error));
    return SSL_session_reused(tls->ssl) ? 0 : dio_fail(-EPROTO, "the peer did not use the key");
}
