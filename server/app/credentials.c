#include "server/app/credentials.h"

#include <string.h>
#include <unistd.h>

#include "server/auth/login.h"
#include "server/auth/sasl.h"
#include "server/base/log.h"
#include "server/transport/tls/tls.h"

bool credentials_load(struct server *server)
{
    const struct config *config = server->config;
    if (config->tls.enabled) {
        server->tls = tls_context_create(&config->tls);
        if (!server->tls) {
            return false;
        }
    }
    if (config->sasl || config->auth_file) {
        server->realm = login_realm_create(config);
        return server->realm != nullptr;
    }
    return true;
}

void credentials_forget(const struct server *server)
{
    tls_context_destroy(server->tls);
    login_realm_destroy(server->realm);
}

static void warn_if_unreadable(const char *path)
{
    if (path && access(path, R_OK) < 0) {
        log_warning("user %u cannot read %s (%m), so reloading it will fail", getuid(), path);
    }
}

bool credentials_check_access(const struct config *config)
{
    const struct tls_config *tls = &config->tls;
    if (tls->enabled) {
        warn_if_unreadable(tls->chain_cert);
        warn_if_unreadable(strcmp(tls->key, tls->chain_cert) != 0 ? tls->key : nullptr);
        warn_if_unreadable(tls->ca_cert);
    }
    warn_if_unreadable(config->auth_file);
    return !config->sasl || sasl_service_check_passwords();
}

void credentials_reload(const struct server *server)
{
    if (server->tls) {
        char report[TLS_REPORT_SIZE];
        if (tls_context_reload(server->tls, report)) {
            log_info("%s", report);
        } else {
            log_error("keeping the old certificates: %s", report);
        }
    }
    if (server->config->auth_file) {
        login_realm_reload(server->realm);
    }
    if (!server->tls && !server->config->auth_file) {
        log_info("nothing to reload: SIGHUP reads only the files of -Z and -Y");
    }
}
