#include "server/transport/tls/certificates.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

static void format_date(char text[CERTIFICATE_DATE_SIZE], const ASN1_TIME *date)
{
    struct tm parts;
    if (!ASN1_TIME_to_tm(date, &parts) ||
        !strftime(text, CERTIFICATE_DATE_SIZE, "%F %T UTC", &parts)) {
        snprintf(text, CERTIFICATE_DATE_SIZE, "an unreadable date");
    }
}

/* Those that follow the server's own in its file. OpenSSL counts nullptr as a stack of -1. */
static STACK_OF(X509) * issuers_of(SSL_CTX *ctx)
{
    STACK_OF(X509) *issuers = nullptr;
    SSL_CTX_get0_chain_certs(ctx, &issuers);
    return issuers;
}

static uint64_t hash_one(const X509 *certificate)
{
    unsigned char digest[EVP_MAX_MD_SIZE] = {};
    X509_digest(certificate, EVP_sha256(), digest, nullptr);
    uint64_t hash;
    memcpy(&hash, digest, sizeof hash);
    return hash;
}

static uint64_t hash_all(const STACK_OF(X509) * certificates)
{
    uint64_t hash = 0;
    for (int i = 0; i < sk_X509_num(certificates); i++) {
        hash += hash_one(sk_X509_value(certificates, i));
    }
    return hash;
}

struct certificate_summary certificates_summarize(SSL_CTX *ctx)
{
    const X509 *own = SSL_CTX_get0_certificate(ctx);
    STACK_OF(X509) *authorities = X509_STORE_get1_all_certs(SSL_CTX_get_cert_store(ctx));
    struct certificate_summary summary = {
        .chain_hash = hash_one(own) + hash_all(issuers_of(ctx)),
        .authorities_hash = hash_all(authorities),
    };
    sk_X509_pop_free(authorities, X509_free);
    format_date(summary.valid_until, X509_get0_notAfter(own));
    return summary;
}

static bool is_current(const X509 *certificate, int position, char fault[CERTIFICATE_FAULT_SIZE])
{
    const ASN1_TIME *start = X509_get0_notBefore(certificate);
    const ASN1_TIME *end = X509_get0_notAfter(certificate);
    int lateness = X509_cmp_timeframe(nullptr, start, end);
    if (lateness != 0) {
        char date[CERTIFICATE_DATE_SIZE];
        format_date(date, lateness > 0 ? end : start);
        snprintf(fault, CERTIFICATE_FAULT_SIZE, "certificate %d %s %s", position,
                 lateness > 0 ? "expired on" : "is not valid until", date);
    }
    return lateness == 0;
}

bool certificates_are_current(SSL_CTX *ctx, char fault[CERTIFICATE_FAULT_SIZE])
{
    const STACK_OF(X509) *issuers = issuers_of(ctx);
    bool current = is_current(SSL_CTX_get0_certificate(ctx), 1, fault);
    for (int i = 0; current && i < sk_X509_num(issuers); i++) {
        current = is_current(sk_X509_value(issuers, i), i + 2, fault);
    }
    return current;
}
