/*
 * Cyrus SASL, set up as memcached sets it up, so that its configuration and password databases
 * serve unchanged. The main thread starts and stops it; any thread may call the rest.
 */
#pragma once

#include "proto/request.h"

struct login;

/* Logs the cause of a failure. */
bool sasl_service_start(void);
void sasl_service_stop(void);
/* Whether this user can use the file of MEMCACHED_SASL_PWDB, if one is named. Logs why not. */
bool sasl_service_check_passwords(void);

/* Serves a SASL command. `*login` is the exchange so far, or nullptr; the result may point into it.
 */
struct result sasl_service_serve(struct login **login, const struct request *request);
/* Takes nullptr too. */
void sasl_login_destroy(struct login *login);
