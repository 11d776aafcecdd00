/*
 * A reload builds a whole new SSL_CTX and then swaps it in, so a bad file changes nothing. Each
 * session holds a reference to the SSL_CTX that it began with.
 */
#include "server/transport/tls/tls_context.h"

#include <openssl/err.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "core/counter.h"
#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/transport/tls/certificates.h"

enum {
    CACHED_SESSIONS_MAX = 1024
};

struct tls_context {
    const struct tls_config *config;
    BIO_METHOD *bio_method;

    pthread_mutex_t lock; /* guards these two */
    SSL_CTX *current;
    struct certificate_summary summary;

    /* Shared by the workers: none of them changes with a request. */
    counter loaded_ns;
    counter new_sessions;
    counter handshake_errors;
    counter protocol_errors;
};

static void count(counter *value)
{
    atomic_fetch_add_explicit(value, 1, memory_order_relaxed);
}

/* The oldest error in the queue is the cause, and the rest are its callers'. */
static const char *take_cause(void)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    const char *cause =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return cause ? cause : "unknown cause";
}

/* ---- Loading ---- */

static bool refuse(char error[TLS_REPORT_SIZE], const char *what, const char *name,
                   const char *cause)
{
    /* A long name is cut, so that the cause is not. */
    snprintf(error, TLS_REPORT_SIZE, "Error loading the %s: %.140s : %s", what, name, cause);
    return false;
}

/* OpenSSL would ask on the terminal, which during a reload stops a worker. */
static int decline_passphrase([[maybe_unused]] char *buffer, [[maybe_unused]] int size,
                              [[maybe_unused]] int writing, void *asked)
{
    *(bool *)asked = true;
    return -1;
}

static bool load_identity(SSL_CTX *ctx, const struct tls_config *config,
                          char error[TLS_REPORT_SIZE])
{
    if (!SSL_CTX_use_certificate_chain_file(ctx, config->chain_cert)) {
        return refuse(error, "certificate chain", config->chain_cert, take_cause());
    }
    bool encrypted = false;
    SSL_CTX_set_default_passwd_cb(ctx, decline_passphrase);
    SSL_CTX_set_default_passwd_cb_userdata(ctx, &encrypted);
    int format = config->key_format == TLS_KEY_DER ? SSL_FILETYPE_ASN1 : SSL_FILETYPE_PEM;
    bool loaded = SSL_CTX_use_PrivateKey_file(ctx, config->key, format);
    SSL_CTX_set_default_passwd_cb_userdata(ctx, nullptr);
    if (!loaded) {
        bool unparsed = ERR_GET_REASON(ERR_peek_error()) == ERR_R_UNSUPPORTED;
        const char *cause = take_cause();
        cause = unparsed ? "no private key in the format of ssl_keyformat" : cause;
        return refuse(error, "key", config->key, encrypted ? "it needs a passphrase" : cause);
    }
    if (!SSL_CTX_check_private_key(ctx)) {
        ERR_clear_error();
        return refuse(error, "key", config->key, "it is not the certificate's");
    }
    return true;
}

static bool load_authorities(SSL_CTX *ctx, const char *path, char error[TLS_REPORT_SIZE])
{
    if (!SSL_CTX_load_verify_file(ctx, path)) {
        return refuse(error, "CA certificate", path, take_cause());
    }
    SSL_CTX_set_client_CA_list(ctx, SSL_load_client_CA_file(path));
    return true;
}

static int count_new_session(SSL *ssl, [[maybe_unused]] SSL_SESSION *session)
{
    struct tls_context *context = SSL_CTX_get_app_data(SSL_get_SSL_CTX(ssl));
    count(&context->new_sessions);
    return 0; /* no reference was kept */
}

/* TLS 1.0 and 1.1 sign with SHA-1, which OpenSSL allows only at security level 0. */
static int allow_old_version(SSL *ssl, [[maybe_unused]] int *alert, [[maybe_unused]] void *unused)
{
    if (SSL_client_hello_get0_legacy_version(ssl) < TLS1_2_VERSION) {
        /* The client's certificate is still held to the usual level. */
        X509_VERIFY_PARAM_set_auth_level(SSL_get0_param(ssl),
                                         SSL_CTX_get_security_level(SSL_get_SSL_CTX(ssl)));
        SSL_set_security_level(ssl, 0);
    }
    return SSL_CLIENT_HELLO_SUCCESS;
}

static void set_policy(SSL_CTX *ctx, struct tls_context *context)
{
    static const int versions[] = {
        [TLS_VERSION_1_0] = TLS1_VERSION,
        [TLS_VERSION_1_1] = TLS1_1_VERSION,
        [TLS_VERSION_1_2] = TLS1_2_VERSION,
        [TLS_VERSION_1_3] = TLS1_3_VERSION,
    };
    SSL_CTX_set_min_proto_version(ctx, versions[context->config->min_version]);
    if (context->config->min_version < TLS_VERSION_1_2) {
        SSL_CTX_set_client_hello_cb(ctx, allow_old_version, nullptr);
    }
    SSL_CTX_set_options(ctx, SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_mode(ctx, SSL_MODE_RELEASE_BUFFERS);

    bool cached = context->config->session_cache;
    SSL_CTX_set_session_cache_mode(ctx, cached ? SSL_SESS_CACHE_SERVER : SSL_SESS_CACHE_OFF);
    SSL_CTX_sess_set_cache_size(ctx, CACHED_SESSIONS_MAX);
    SSL_CTX_set_app_data(ctx, context);
    SSL_CTX_sess_set_new_cb(ctx, count_new_session);
}

static bool configure(SSL_CTX *ctx, struct tls_context *context, char error[TLS_REPORT_SIZE])
{
    const struct tls_config *config = context->config;
    set_policy(ctx, context);
    if (config->ciphers && !SSL_CTX_set_cipher_list(ctx, config->ciphers)) {
        return refuse(error, "ciphers", config->ciphers, take_cause());
    }
    return load_identity(ctx, config, error) &&
           (!config->ca_cert || load_authorities(ctx, config->ca_cert, error));
}

static SSL_CTX *load(struct tls_context *context, char error[TLS_REPORT_SIZE])
{
    SSL_CTX *fresh = SSL_CTX_new(TLS_server_method());
    if (!fresh) {
        refuse(error, "library", "OpenSSL", take_cause());
    } else if (!configure(fresh, context, error)) {
        SSL_CTX_free(fresh);
        return nullptr;
    }
    ERR_clear_error();
    return fresh;
}

/* Takes `fresh`, and reports how it differs from what it replaces. */
static void install(struct tls_context *context, SSL_CTX *fresh, char report[TLS_REPORT_SIZE])
{
    struct certificate_summary after = certificates_summarize(fresh);
    pthread_mutex_lock(&context->lock);
    SSL_CTX *old = context->current;
    struct certificate_summary before = context->summary;
    context->current = fresh;
    context->summary = after;
    pthread_mutex_unlock(&context->lock);
    SSL_CTX_free(old);
    counter_set(&context->loaded_ns, steady_ns());

    snprintf(report, TLS_REPORT_SIZE,
             "reloaded the TLS files: %s certificate chain, valid until %s%s",
             after.chain_hash == before.chain_hash ? "the same" : "a new", after.valid_until,
             after.authorities_hash == before.authorities_hash ? "" : "; new authorities");
}

bool tls_context_reload(struct tls_context *context, char report[TLS_REPORT_SIZE])
{
    SSL_CTX *fresh = load(context, report);
    if (!fresh) {
        return false;
    }
    char fault[CERTIFICATE_FAULT_SIZE];
    if (!certificates_are_current(fresh, fault)) {
        SSL_CTX_free(fresh);
        return refuse(report, "certificate chain", context->config->chain_cert, fault);
    }
    install(context, fresh, report);
    return true;
}

struct tls_context *tls_context_create(const struct tls_config *config)
{
    tls_link_count_allocations();
    struct tls_context *context = malloc(sizeof *context);
    if (!context) {
        log_error("cannot set up TLS: %m");
        return nullptr;
    }
    *context = (struct tls_context){
        .config = config,
        .bio_method = tls_link_bio_method(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    char report[TLS_REPORT_SIZE] = "cannot set up TLS: out of memory";
    SSL_CTX *first = context->bio_method ? load(context, report) : nullptr;
    if (!first) {
        log_error("%s", report);
        tls_context_destroy(context);
        return nullptr;
    }
    /* There is no older one to keep, and the clock may not have been set yet. */
    char fault[CERTIFICATE_FAULT_SIZE];
    if (!certificates_are_current(first, fault)) {
        log_warning("%s: %s", config->chain_cert, fault);
    }
    install(context, first, report);
    return context;
}

void tls_context_destroy(struct tls_context *context)
{
    if (context) {
        SSL_CTX_free(context->current);
        BIO_meth_free(context->bio_method);
        free(context);
    }
}

/* ---- Sessions ---- */

static int verify_flags(const struct tls_config *config, enum tls_mode mode)
{
    static const int flags[] = {
        [TLS_VERIFY_NONE] = SSL_VERIFY_NONE,
        [TLS_VERIFY_REQUEST] = SSL_VERIFY_PEER,
        [TLS_VERIFY_REQUIRE] = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
        [TLS_VERIFY_ONCE] =
            SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT | SSL_VERIFY_CLIENT_ONCE,
    };
    switch (mode) {
    case TLS_MODE_BASIC:
        return flags[TLS_VERIFY_NONE];
    case TLS_MODE_MUTUAL:
        return flags[TLS_VERIFY_REQUIRE];
    default:
        return flags[config->verify];
    }
}

SSL *tls_context_new_session(struct tls_context *context, enum tls_mode mode)
{
    pthread_mutex_lock(&context->lock);
    SSL *ssl = SSL_new(context->current);
    pthread_mutex_unlock(&context->lock);
    if (!ssl) {
        return nullptr;
    }
    int flags = verify_flags(context->config, mode);
    SSL_set_verify(ssl, flags, nullptr);
    /* Resuming skips the client's certificate, so it must not lead to a stricter listener. */
    SSL_set_session_id_context(ssl, (const unsigned char *)&flags, sizeof flags);
    SSL_set_accept_state(ssl);
    return ssl;
}

BIO *tls_context_new_bio(const struct tls_context *context)
{
    return BIO_new(context->bio_method);
}

void tls_context_note_failure(struct tls_context *context, bool in_handshake)
{
    count(in_handshake ? &context->handshake_errors : &context->protocol_errors);
    const char *cause = take_cause();
    log_verbose(1, "TLS %s failed: %s", in_handshake ? "handshake" : "session", cause);
}

void tls_each_stat(const struct tls_context *context,
                   void (*visit)(void *argument, const char *name, uint64_t value), void *argument)
{
    if (context->config->session_cache) {
        visit(argument, "ssl_new_sessions", counter_read(&context->new_sessions));
    }
    visit(argument, "ssl_handshake_errors", counter_read(&context->handshake_errors));
    visit(argument, "ssl_proto_errors", counter_read(&context->protocol_errors));
    uint64_t loaded_ns = counter_read(&context->loaded_ns);
    visit(argument, "time_since_server_cert_refresh", (steady_ns() - loaded_ns) / NS_PER_SECOND);
}
