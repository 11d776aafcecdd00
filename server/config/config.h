/*
 * The server's settings, and the command line that gives them.
 *
 * The main thread fills a `struct config` before any other thread starts. After that it does not
 * change, and any thread may read it. Text members are nullptr when their option was not given.
 */
#pragma once

#include <stddef.h>

#include "core/flash.h"

/* Ports 1 to 65535 mean themselves. */
enum {
    PORT_OFF = 0,
    PORT_ANY = -1
};

enum {
    CONFIG_THREADS_MAX = 256,
    CONFIG_ADDRESSES_MAX = 64,
    LISTENER_TAG_MAX = 8
};

enum backend_choice {
    BACKEND_AUTO,
    BACKEND_IO_URING,
    BACKEND_EPOLL
};
enum compress_choice {
    COMPRESS_AUTO,
    COMPRESS_ON,
    COMPRESS_OFF
};
enum ownership {
    OWNERSHIP_LEND,
    OWNERSHIP_STRICT
};
/* ASCII covers the classic and the meta commands. */
enum protocol_choice {
    PROTOCOL_AUTO,
    PROTOCOL_ASCII,
    PROTOCOL_BINARY
};

enum tls_mode {
    TLS_MODE_OFF,     /* no -Z, or "notls:" */
    TLS_MODE_DEFAULT, /* client certificates as ssl_verify_mode says */
    TLS_MODE_BASIC,   /* "btls:" never asks for a client certificate */
    TLS_MODE_MUTUAL,  /* "mtls:" requires one */
};

/* These three are numbered as memcached's options number them. */
enum tls_verify {
    TLS_VERIFY_NONE,
    TLS_VERIFY_REQUEST,
    TLS_VERIFY_REQUIRE,
    TLS_VERIFY_ONCE
};
enum tls_version {
    TLS_VERSION_1_0,
    TLS_VERSION_1_1,
    TLS_VERSION_1_2,
    TLS_VERSION_1_3
};
enum tls_key_format {
    TLS_KEY_PEM = 1,
    TLS_KEY_DER = 2
};

struct tls_config {
    bool enabled;
    const char *chain_cert;
    const char *key; /* the chain's file, unless another was given */
    const char *ca_cert;
    const char *ciphers;
    enum tls_key_format key_format;
    enum tls_verify verify;
    enum tls_version min_version;
    size_t write_buffer_size; /* bytes */
    bool session_cache;
};

struct flash_options {
    const char *paths; /* every ext_path as it was typed, joined by commas */
    struct flash_file files[FLASH_FILES_MAX];
    unsigned file_count; /* 0: there is no tier */
    size_t page_size;    /* bytes; 0: chosen by the files' sizes */
    size_t daily_limit;  /* bytes; 0: none */
    unsigned writers;
    /* See enum flash_setting. */
    unsigned item_size;
    unsigned item_age;
    unsigned recache_rate;
    unsigned compact_under;
    double max_frag;
    bool drop_unread;
};

/* One entry of -l, or the address of --metrics. */
struct listen_address {
    const char *host; /* nullptr: every interface */
    int port;         /* PORT_OFF: the entry names none, so -p and -U apply */
    enum tls_mode tls;
    enum protocol_choice protocol;
    char tag[LISTENER_TAG_MAX + 1];
};

struct config {
    /* Listening */
    int tcp_port;
    int udp_port;
    const char *interfaces; /* every -l as it was typed, joined by commas */
    struct listen_address addresses[CONFIG_ADDRESSES_MAX];
    unsigned address_count; /* 0: loopback */
    const char *unix_path;  /* replaces TCP and UDP */
    unsigned unix_mode;
    unsigned backlog;
    unsigned socket_mark;          /* 0: none */
    enum protocol_choice protocol; /* -B; BINARY under -S and ASCII under -Y */
    const char *metrics;           /* as it was typed */
    struct listen_address metrics_address;

    /* Connections */
    unsigned max_connections;
    unsigned requests_per_event; /* 0: no limit */
    unsigned idle_timeout;       /* seconds; 0: never */
    unsigned stall_timeout;     /* seconds without progress in mid-request or mid-reply; 0: never */
    size_t watcher_buffer_size; /* bytes */

    /* The cache */
    size_t memory_limit; /* bytes */
    size_t item_size_max;
    bool evict;
    bool issue_cas;
    double class_factor; /* -f */
    unsigned class_min;  /* -n */
    bool large_pages;
    const char *memory_file;
    struct flash_options flash;

    /* Commands */
    bool allow_shutdown;
    bool allow_flush;
    bool allow_dump;
    bool allow_watch;
    char prefix_delimiter;
    bool detail_enabled; /* -D was given */

    /* Security */
    bool sasl;
    const char *auth_file;
    struct tls_config tls;

    /* Workers */
    unsigned threads; /* at least 1 */
    bool pin;
    enum backend_choice backend; /* IO_URING, not AUTO, if a ring mode was asked for */
    enum ownership ownership;
    enum compress_choice compress;
    unsigned busy_poll_usec; /* 0: off */
    unsigned min_wait_usec;  /* 0: off */
    bool sqpoll;
    bool zero_copy;
    const char *xdp_interface;
    bool xdp_tcp;
    const char *xdp_allow; /* CIDR[,CIDR...], not yet checked */

    /* The process */
    unsigned verbosity;
    bool daemonize;
    bool core_dumps;
    bool lock_memory;
    const char *user;
    const char *pid_file;

    struct owned_text *owned; /* holds the text that the members above point to */
};

enum config_outcome {
    CONFIG_RUN,
    CONFIG_DONE,    /* help or the version was printed: exit with success */
    CONFIG_INVALID, /* the cause was logged: exit with EX_USAGE */
};

/* Leaves `argv` as it was. Whatever the outcome, config_free() releases the result. */
enum config_outcome config_parse(struct config *config, int argc, char *const argv[]);
void config_free(struct config *config);

/*
 * Shows `visit` each row of `stats settings`; a value holds no space or control byte. To report
 * what commands have changed since start-up (memory_limit, verbosity, detail_enabled, flash) or
 * the backend that AUTO led to, pass a copy of the struct with those members brought up to date.
 */
typedef void setting_visitor(void *context, const char *name, const char *value);
void config_each_setting(const struct config *config, setting_visitor *visit, void *context);
