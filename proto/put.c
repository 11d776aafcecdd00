#include "proto/put.h"

#include <openssl/evp.h>

char *put_base64(char *out, const char *bytes, size_t len)
{
    return out + EVP_EncodeBlock((unsigned char *)out, (const unsigned char *)bytes, (int)len);
}
