/*
 * One connection's TLS session. OpenSSL reads straight from the bytes that the carrier received and
 * writes straight to the queue that it sends, so a write never has to be retried.
 */
#include <malloc.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/param.h>

#include "server/base/fault.h"
#include "server/base/list.h"
#include "server/transport/tls/tls_context.h"

enum {
    PIECES_PER_RECORD_MAX = 32,
};

struct tls_link {
    struct cipher cipher;
    struct tls_context *context;
    SSL *ssl; /* nullptr until the client speaks */
    int64_t size;
    enum tls_mode mode;
    struct span *ciphertext; /* only during decrypt() */
    bool failed;
};

/* ---- Counting memory ---- */

/* What a call adds to this, it has allocated for its session. */
static thread_local int64_t allocated;

static void counted_free(void *memory, [[maybe_unused]] const char *file, [[maybe_unused]] int line)
{
    allocated -= (int64_t)malloc_usable_size(memory);
    free(memory);
}

static void *counted_realloc(void *memory, size_t size, const char *file, int line)
{
    if (size == 0) {
        counted_free(memory, file, line);
        return nullptr;
    }
    int64_t before = (int64_t)malloc_usable_size(memory);
    void *moved = realloc(memory, size);
    allocated += moved ? (int64_t)malloc_usable_size(moved) - before : 0;
    return moved;
}

static void *counted_malloc(size_t size, const char *file, int line)
{
    return counted_realloc(nullptr, size, file, line);
}

void tls_link_count_allocations(void)
{
    CRYPTO_set_mem_functions(counted_malloc, counted_realloc, counted_free);
}

/* ---- The BIO ---- */

static int read_ciphertext(BIO *bio, char *bytes, size_t room, size_t *taken)
{
    struct tls_link *link = BIO_get_data(bio);
    struct span *input = link->ciphertext;
    BIO_clear_retry_flags(bio);
    *taken = input ? MIN(room, input->len) : 0;
    if (*taken == 0) {
        BIO_set_retry_read(bio);
        return 0;
    }
    memcpy(bytes, input->bytes, *taken);
    *input = (struct span){input->bytes + *taken, input->len - *taken};
    return 1;
}

static int write_ciphertext(BIO *bio, const char *bytes, size_t len, size_t *written)
{
    struct tls_link *link = BIO_get_data(bio);
    /* If memory is short the wire says so, and the connection is closed for that reason. */
    output_append(&link->cipher.wire, bytes, len);
    *written = len;
    return 1;
}

static long control([[maybe_unused]] BIO *bio, int command, [[maybe_unused]] long number,
                    [[maybe_unused]] void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *tls_link_bio_method(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "connection");
    if (method) {
        BIO_meth_set_read_ex(method, read_ciphertext);
        BIO_meth_set_write_ex(method, write_ciphertext);
        BIO_meth_set_ctrl(method, control);
    }
    return method;
}

/* ---- The link ---- */

static struct tls_link *link_of(struct cipher *cipher)
{
    return container_of(cipher, struct tls_link, cipher);
}

static void count_growth(struct tls_link *link, int64_t allocated_before)
{
    link->size += allocated - allocated_before;
    link->cipher.size =
        MAX(link->size, 1); /* one call may free what another session's has cached */
}

static bool start_session(struct tls_link *link)
{
    SSL *ssl = tls_context_new_session(link->context, link->mode);
    BIO *bio = tls_context_new_bio(link->context);
    if (!ssl || !bio) {
        BIO_free(bio);
        SSL_free(ssl);
        return false;
    }
    BIO_set_data(bio, link);
    SSL_set_bio(ssl, bio, bio);
    link->ssl = ssl;
    return true;
}

static void destroy(struct cipher *cipher)
{
    struct tls_link *link = link_of(cipher);
    /* Most clients just hang up, for which OpenSSL would drop their session from its cache. */
    if (link->ssl && !link->failed) {
        SSL_set_shutdown(link->ssl, SSL_SENT_SHUTDOWN);
    }
    SSL_free(link->ssl);
    output_clear(&link->cipher.wire);
    free(link);
}

static void fail(struct tls_link *link)
{
    link->failed = true;
    bool in_handshake = !link->ssl || SSL_get_state(link->ssl) != TLS_ST_OK;
    tls_context_note_failure(link->context, in_handshake);
}

static bool is_unfinished(const SSL *ssl)
{
    return SSL_in_init(ssl) || strcmp(SSL_rstate_string(ssl), "RB") == 0 || SSL_has_pending(ssl);
}

static ssize_t decrypt(struct cipher *cipher, struct span *ciphertext,
                       char plain[CIPHER_RECORD_MAX])
{
    struct tls_link *link = link_of(cipher);
    if (link->failed) {
        return CIPHER_FAILED;
    }
    /* OpenSSL does not read ahead and `plain` takes any record, so nothing waits inside it. */
    if (ciphertext->len == 0) {
        return 0;
    }
    /* An error that a SASL plug-in left on this thread would be taken for this session's. */
    if (ERR_peek_error() != 0) {
        ERR_clear_error();
    }
    int64_t allocated_before = allocated;
    if (!link->ssl && !start_session(link)) {
        fail(link);
        return CIPHER_FAILED;
    }
    link->ciphertext = ciphertext;
    int len = SSL_read(link->ssl, plain, CIPHER_RECORD_MAX);
    link->ciphertext = nullptr;
    cipher->handshaking = SSL_in_init(link->ssl);
    cipher->unfinished = len <= 0 && is_unfinished(link->ssl);
    count_growth(link, allocated_before);
    if (len > 0) {
        return len;
    }
    switch (SSL_get_error(link->ssl, len)) {
    case SSL_ERROR_WANT_READ:
        return 0;
    case SSL_ERROR_ZERO_RETURN:
        return CIPHER_CLOSED;
    default:
        fail(link);
        return CIPHER_FAILED;
    }
}

/* A record costs far more than a copy, so small pieces are joined in `room`. */
static struct span next_record(const struct output *plain, char room[CIPHER_RECORD_MAX], size_t max)
{
    struct iovec pieces[PIECES_PER_RECORD_MAX];
    size_t count = output_gather(plain, pieces, PIECES_PER_RECORD_MAX);
    if (count == 1 || pieces[0].iov_len >= max) {
        return (struct span){pieces[0].iov_base, MIN(pieces[0].iov_len, max)};
    }
    size_t len = 0;
    for (size_t i = 0; i < count && len < max; i++) {
        size_t part = MIN(pieces[i].iov_len, max - len);
        memcpy(room + len, pieces[i].iov_base, part);
        len += part;
    }
    return (struct span){room, len};
}

static bool encrypt_output(struct cipher *cipher, struct output *plain)
{
    struct tls_link *link = link_of(cipher);
    while (!link->failed && plain->len > 0 && !output_is_full(&link->cipher.wire)) {
        char room[CIPHER_RECORD_MAX];
        struct span record =
            next_record(plain, room, MIN(link->cipher.wire.limit, CIPHER_RECORD_MAX));
        int64_t allocated_before = allocated;
        bool written = SSL_write(link->ssl, record.bytes, (int)record.len) > 0;
        count_growth(link, allocated_before);
        if (written) {
            output_consume(plain, record.len);
        } else {
            fail(link);
            return false;
        }
    }
    /* After a failure to decrypt, the wire holds an alert that is still worth sending. */
    return true;
}

static void finish(struct cipher *cipher)
{
    struct tls_link *link = link_of(cipher);
    if (link->ssl && !link->failed && !(SSL_get_shutdown(link->ssl) & SSL_SENT_SHUTDOWN) &&
        SSL_is_init_finished(link->ssl) && SSL_shutdown(link->ssl) < 0) {
        ERR_clear_error();
    }
}

static bool ends_with_record(struct span ciphertext)
{
    size_t end = 0;
    while (end + SSL3_RT_HEADER_LENGTH <= ciphertext.len) {
        end += SSL3_RT_HEADER_LENGTH;
        end += (uint8_t)ciphertext.bytes[end - 2] << 8 | (uint8_t)ciphertext.bytes[end - 1];
    }
    return end == ciphertext.len;
}

struct cipher *tls_link_create(struct tls_context *context, enum tls_mode mode)
{
    static const struct cipher_type type = {decrypt, encrypt_output, ends_with_record, finish,
                                            destroy};
    struct tls_link *link = fallible_malloc(sizeof *link);
    if (!link) {
        return nullptr;
    }
    *link = (struct tls_link){.cipher.type = &type, .context = context, .mode = mode};
    return &link->cipher;
}
