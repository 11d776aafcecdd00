#include "server/auth/login.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "server/auth/passwords.h"
#include "server/auth/sasl.h"
#include "server/base/log.h"

enum {
    TOKEN_MAX = 16 * 1024,
    MECHANISM_NAME_MAX = 32,
};

struct login_realm {
    const char *path;     /* of -Y; nullptr under -S */
    pthread_mutex_t lock; /* guards `passwords` */
    struct passwords *passwords;
};

/* ---- The realm ---- */

struct login_realm *login_realm_create(const struct config *config)
{
    struct login_realm *realm = malloc(sizeof *realm);
    if (!realm) {
        log_error("cannot set up logins: %m");
        return nullptr;
    }
    *realm = (struct login_realm){.path = config->auth_file, .lock = PTHREAD_MUTEX_INITIALIZER};
    realm->passwords = realm->path ? passwords_load_or_log(realm->path) : nullptr;
    if (realm->path ? !realm->passwords : !sasl_service_start()) {
        free(realm);
        return nullptr;
    }
    return realm;
}

void login_realm_destroy(struct login_realm *realm)
{
    if (!realm) {
        return;
    }
    if (!realm->path) {
        sasl_service_stop();
    }
    passwords_free(realm->passwords);
    free(realm);
}

void login_realm_reload(struct login_realm *realm)
{
    struct passwords *fresh = passwords_load_or_log(realm->path);
    if (!fresh) {
        log_info("keeping the old passwords");
        return;
    }
    pthread_mutex_lock(&realm->lock);
    struct passwords *old = realm->passwords;
    realm->passwords = fresh;
    pthread_mutex_unlock(&realm->lock);
    log_info("reloaded the passwords in %s: %u added, %u removed", realm->path,
             passwords_count_new(fresh, old), passwords_count_new(old, fresh));
    passwords_free(old);
}

/* ---- Requests ---- */

static void record_attempt(struct session *session, enum outcome outcome)
{
    if (outcome == OUTCOME_LOGGED_IN || outcome == OUTCOME_LOGIN_FAILED) {
        session->logged_in = outcome == OUTCOME_LOGGED_IN;
        counter_add(&session->worker->counters.auth_cmds, 1);
        counter_add(&session->worker->counters.auth_errors, !session->logged_in);
    }
}

static bool token_is_too_long(const struct request *request)
{
    return request->value_len > TOKEN_MAX || (request->value_len > 0 && !request->value);
}

/* A text login is a set of any key, with "user password" for its value. */
static enum outcome try_password(struct login_realm *realm, const struct request *request)
{
    if (!realm->path || request->dialect != DIALECT_TEXT || request->command != COMMAND_STORE ||
        request->mode != STORE_SET) {
        return OUTCOME_NOT_LOGGED_IN;
    }
    if (token_is_too_long(request)) {
        return OUTCOME_LOGIN_TOO_LONG;
    }
    const char *space = request->value ? memchr(request->value, ' ', request->value_len) : nullptr;
    if (!space) {
        return OUTCOME_LOGIN_MALFORMED;
    }
    struct span user = {request->value, space - request->value};
    struct span password = {space + 1, request->value_len - user.len - 1};
    pthread_mutex_lock(&realm->lock);
    bool known = passwords_check(realm->passwords, user, password, PASSWORD_ENDS_WITH_LINE);
    pthread_mutex_unlock(&realm->lock);
    return known ? OUTCOME_LOGGED_IN : OUTCOME_LOGIN_FAILED;
}

static bool only_answers(const struct request *request, enum outcome outcome)
{
    return request->command == COMMAND_REPLY && request->outcome == outcome;
}

static void serve_text(struct login_realm *realm, struct session *session,
                       const struct request *request)
{
    bool more_keys =
        request->dialect == DIALECT_TEXT && request->command == COMMAND_GET &&
        (request->modifiers & (REQUEST_WANT_VALUE | REQUEST_LAST_KEY)) == REQUEST_WANT_VALUE;
    if (more_keys || only_answers(request, OUTCOME_SILENCE)) {
        return;
    }
    enum outcome outcome = try_password(realm, request);
    record_attempt(session, outcome);
    /* Not the request itself: noreply must not hide a refusal. */
    static const struct request line = {.command = COMMAND_REPLY, .dialect = DIALECT_TEXT};
    session_answer(session, &line, outcome);
}

static void serve_sasl(struct session *session, const struct request *request)
{
    bool has_token = request->command != COMMAND_SASL_LIST;
    struct result result = {.outcome = OUTCOME_LOGIN_FAILED};
    if (!session->worker->config->sasl) {
        result.outcome = OUTCOME_UNKNOWN_COMMAND;
    } else if (has_token && request->key_len > MECHANISM_NAME_MAX) {
        result.outcome = OUTCOME_BAD_FORMAT;
    } else if (!has_token || !token_is_too_long(request)) {
        result = sasl_service_serve(&session->login, request);
    }
    record_attempt(session, result.outcome);
    session_reply(session, request, &result);
}

/* The request's value is nullptr if it was too long to keep. */
static void serve(void *realm, struct session *session, const struct request *request)
{
    if (request->dialect != DIALECT_BINARY) {
        serve_text(realm, session, request);
    } else if (request->command >= COMMAND_SASL_LIST) {
        serve_sasl(session, request);
    } else if (only_answers(request, OUTCOME_VERSION)) {
        session_answer(session, request, OUTCOME_VERSION);
    } else {
        session_answer(session, request, OUTCOME_NOT_LOGGED_IN);
        session->ended = true;
    }
}

void login_realm_register(struct login_realm *realm, struct hooks *hooks)
{
    hooks->login = (struct handler){serve, realm};
    hooks->forget_login = sasl_login_destroy;
    /* A client that is logged in may log in again. */
    for (enum command command = COMMAND_SASL_LIST; command <= COMMAND_SASL_STEP; command++) {
        hooks->commands[command] = hooks->login;
    }
}
