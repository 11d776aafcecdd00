#include "server/auth/sasl.h"

#include <limits.h>
#include <pthread.h>
#include <sasl/sasl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "server/auth/passwords.h"
#include "server/base/fault.h"
#include "server/base/log.h"

/* Clients name the service in DIGEST-MD5, and the library reads SERVICE.conf. */
#define SERVICE "memcached"
#define PASSWORDS_VARIABLE "MEMCACHED_SASL_PWDB"
/* The library keeps callbacks of every type in one member. */
#define CALLBACK(function) ((int (*)(void))(void (*)(void))(function))

struct login {
    sasl_conn_t *connection;
    bool started;
};

/* The library's state is the process's, and not all of its plug-ins are safe for threads. */
static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

/* ---- Callbacks ---- */

static int write_log([[maybe_unused]] void *context, int level, const char *message)
{
    /* The two levels above SASL_LOG_DEBUG may show passwords. */
    if (level != SASL_LOG_NONE && level <= SASL_LOG_DEBUG) {
        log_verbose(level <= SASL_LOG_WARN ? 1 : 2, "SASL: %s", message);
    }
    return SASL_OK;
}

/* Despite its type, the library neither changes nor frees the path. */
static int find_configuration([[maybe_unused]] void *context, char **path)
{
    char *chosen = getenv("SASL_CONF_PATH");
    *path = chosen ? chosen
                   : "/etc/sasl/" SERVICE ".conf:/etc/sasl:/etc/sasl2/" SERVICE ".conf:/etc/sasl2";
    return SASL_OK;
}

/* The file is read for each login, so a change needs no signal. */
static int check_password([[maybe_unused]] sasl_conn_t *connection, void *path, const char *user,
                          const char *password, unsigned password_len,
                          [[maybe_unused]] struct propctx *properties)
{
    char error[PASSWORDS_ERROR_SIZE];
    struct passwords *passwords = passwords_load(path, error);
    if (!passwords) {
        log_verbose(1, "cannot use the passwords in %s: %s", (const char *)path, error);
        return SASL_NOAUTHZ;
    }
    bool known = passwords_check(passwords, (struct span){user, strlen(user)},
                                 (struct span){password, password_len}, PASSWORD_MAY_END_AT_COLON);
    passwords_free(passwords);
    return known ? SASL_OK : SASL_NOAUTHZ;
}

/* ---- The library ---- */

bool sasl_service_start(void)
{
    /* The library keeps the pointer. The spare rows end the list. */
    static sasl_callback_t callbacks[4] = {
        {SASL_CB_LOG, CALLBACK(write_log), nullptr},
        {SASL_CB_GETCONFPATH, CALLBACK(find_configuration), nullptr},
    };
    char *path = getenv(PASSWORDS_VARIABLE);
    if (path) {
        callbacks[2] =
            (sasl_callback_t){SASL_CB_SERVER_USERDB_CHECKPASS, CALLBACK(check_password), path};
    }
    int status = sasl_server_init(callbacks, SERVICE);
    if (status != SASL_OK) {
        log_error("cannot start SASL with its " SERVICE ".conf: %s",
                  sasl_errstring(status, nullptr, nullptr));
    }
    return status == SASL_OK;
}

bool sasl_service_check_passwords(void)
{
    const char *path = getenv(PASSWORDS_VARIABLE);
    struct passwords *passwords = path ? passwords_load_or_log(path) : nullptr;
    bool usable = !path || passwords;
    passwords_free(passwords);
    return usable;
}

void sasl_service_stop(void)
{
    sasl_server_done();
}

/* ---- One client's exchange ---- */

static struct login *login_create(void)
{
    /* Given none, the library would ask DNS for the host's full name. */
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    struct login *login = fallible_malloc(sizeof *login);
    if (!login) {
        return nullptr;
    }
    *login = (struct login){};
    pthread_mutex_lock(&library_lock);
    int status =
        sasl_server_new(SERVICE, host, nullptr, nullptr, nullptr, nullptr, 0, &login->connection);
    if (status == SASL_OK) {
        /* Without a mech_list the library offers ANONYMOUS, which lets anyone in. */
        const sasl_security_properties_t policy = {.security_flags = SASL_SEC_NOANONYMOUS};
        status = sasl_setprop(login->connection, SASL_SEC_PROPS, &policy);
    }
    pthread_mutex_unlock(&library_lock);
    if (status != SASL_OK) {
        sasl_login_destroy(login);
        return nullptr;
    }
    return login;
}

void sasl_login_destroy(struct login *login)
{
    if (login) {
        pthread_mutex_lock(&library_lock);
        sasl_dispose(&login->connection);
        pthread_mutex_unlock(&library_lock);
        free(login);
    }
}

static struct result list_mechanisms(struct login *login)
{
    struct result list = {.outcome = OUTCOME_OK};
    int status = sasl_listmech(login->connection, nullptr, "", " ", "", &list.value,
                               &list.value_len, nullptr);
    return status == SASL_OK ? list : (struct result){.outcome = OUTCOME_LOGIN_FAILED};
}

static struct result take_step(struct login *login, const struct request *request)
{
    struct result challenge = {.outcome = OUTCOME_LOGIN_CONTINUES};
    const char *response = request->value_len > 0 ? request->value : nullptr;
    int status = SASL_BADPROT;
    if (request->command == COMMAND_SASL_START) {
        char mechanism[PROTO_KEY_MAX + 1];
        snprintf(mechanism, sizeof mechanism, "%.*s", request->key_len, request->key);
        status = sasl_server_start(login->connection, mechanism, response, request->value_len,
                                   &challenge.value, &challenge.value_len);
    } else if (login->started) {
        status = sasl_server_step(login->connection, response, request->value_len, &challenge.value,
                                  &challenge.value_len);
    }
    login->started = status == SASL_CONTINUE;
    if (status == SASL_CONTINUE) {
        return challenge;
    }
    return (struct result){.outcome = status == SASL_OK ? OUTCOME_LOGGED_IN : OUTCOME_LOGIN_FAILED};
}

struct result sasl_service_serve(struct login **login, const struct request *request)
{
    *login = *login ? *login : login_create();
    if (!*login) {
        return (struct result){.outcome = OUTCOME_NO_MEMORY};
    }
    pthread_mutex_lock(&library_lock);
    struct result result = request->command == COMMAND_SASL_LIST ? list_mechanisms(*login)
                                                                 : take_step(*login, request);
    pthread_mutex_unlock(&library_lock);
    if (result.outcome == OUTCOME_LOGGED_IN || result.outcome == OUTCOME_LOGIN_FAILED) {
        sasl_login_destroy(*login);
        *login = nullptr;
    }
    return result;
}
