/*
 * One connection's TLS session. OpenSSL reads straight from the bytes that the backend received and
 * writes straight to the queue that it sends, so a write never has to be retried.
 */
#include <openssl/err.h>
#include <string.h>
#include <sys/param.h>

#include "server/base/fault.h"
#include "server/security/tls_context.h"

enum {
    /* What OpenSSL holds beyond an idle session: its record buffers, and the transcript. */
    RECORD_MEMORY = 20 * 1024,
    HANDSHAKE_MEMORY = 48 * 1024,
    PIECES_PER_RECORD_MAX = 32,
};

struct tls_link {
    struct tls_context *context;
    SSL *ssl;
    struct span *ciphertext; /* only during tls_decrypt() */
    struct output wire;
    bool started;
    bool failed;
};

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
    output_append(&link->wire, bytes, len);
    *written = len;
    return 1;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio, (void)number, (void)pointer;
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

struct tls_link *tls_link_create(struct tls_context *context, enum tls_mode mode)
{
    struct tls_link *link = fallible_malloc(sizeof *link);
    SSL *ssl = tls_context_new_session(context, mode);
    BIO *bio = tls_context_new_bio(context);
    if (!link || !ssl || !bio) {
        BIO_free(bio);
        SSL_free(ssl);
        free(link);
        ERR_clear_error();
        return NULL;
    }
    *link = (struct tls_link){.context = context, .ssl = ssl};
    BIO_set_data(bio, link);
    SSL_set_bio(ssl, bio, bio);
    return link;
}

void tls_link_destroy(struct tls_link *link)
{
    /* Most clients just hang up, for which OpenSSL would drop their session from its cache. */
    if (!link->failed) {
        SSL_set_shutdown(link->ssl, SSL_SENT_SHUTDOWN);
    }
    SSL_free(link->ssl);
    output_clear(&link->wire);
    free(link);
}

struct output *tls_link_wire(struct tls_link *link)
{
    return &link->wire;
}

static void fail(struct tls_link *link)
{
    link->failed = true;
    bool in_handshake = SSL_get_state(link->ssl) != TLS_ST_OK;
    tls_context_note_failure(link->context, in_handshake);
}

ssize_t tls_decrypt(struct tls_link *link, struct span *ciphertext, char plain[TLS_RECORD_MAX])
{
    if (link->failed) {
        return TLS_FAILED;
    }
    /* OpenSSL does not read ahead and `plain` takes any record, so nothing waits inside it. */
    if (ciphertext->len == 0) {
        return 0;
    }
    /* An error that a SASL plug-in left on this thread would be taken for this session's. */
    if (ERR_peek_error() != 0) {
        ERR_clear_error();
    }
    link->started = true;
    link->ciphertext = ciphertext;
    int len = SSL_read(link->ssl, plain, TLS_RECORD_MAX);
    link->ciphertext = NULL;
    if (len > 0) {
        return len;
    }
    switch (SSL_get_error(link->ssl, len)) {
    case SSL_ERROR_WANT_READ:
        return 0;
    case SSL_ERROR_ZERO_RETURN:
        return TLS_CLOSED;
    default:
        fail(link);
        return TLS_FAILED;
    }
}

/* A record costs far more than a copy, so small pieces are joined in `room`. */
static struct span next_record(const struct output *plain, char room[TLS_RECORD_MAX])
{
    struct iovec pieces[PIECES_PER_RECORD_MAX];
    size_t count = output_gather(plain, pieces, PIECES_PER_RECORD_MAX);
    if (count == 1 || pieces[0].iov_len >= TLS_RECORD_MAX) {
        return (struct span){pieces[0].iov_base, MIN(pieces[0].iov_len, TLS_RECORD_MAX)};
    }
    size_t len = 0;
    for (size_t i = 0; i < count && len < TLS_RECORD_MAX; i++) {
        size_t part = MIN(pieces[i].iov_len, TLS_RECORD_MAX - len);
        memcpy(room + len, pieces[i].iov_base, part);
        len += part;
    }
    return (struct span){room, len};
}

bool tls_encrypt(struct tls_link *link, struct output *plain)
{
    link->wire.limit = plain->limit;
    while (!link->failed && plain->len > 0 && !output_is_full(&link->wire)) {
        char room[TLS_RECORD_MAX];
        struct span record = next_record(plain, room);
        if (SSL_write(link->ssl, record.bytes, (int)record.len) > 0) {
            output_consume(plain, record.len);
        } else {
            fail(link);
            return false;
        }
    }
    /* After a failure to decrypt, the wire holds an alert that is still worth sending. */
    return true;
}

void tls_finish(struct tls_link *link)
{
    bool said = SSL_get_shutdown(link->ssl) & SSL_SENT_SHUTDOWN;
    if (!said && !link->failed && SSL_is_init_finished(link->ssl) && SSL_shutdown(link->ssl) < 0) {
        ERR_clear_error();
    }
}

size_t tls_unfinished(const struct tls_link *link)
{
    if (link->started && SSL_in_init(link->ssl)) {
        return HANDSHAKE_MEMORY;
    }
    bool in_body = strcmp(SSL_rstate_string(link->ssl), "RB") == 0;
    return in_body || SSL_has_pending(link->ssl) ? RECORD_MEMORY : 0;
}
