/* AWS's settings and credentials, looked for where its own tools look, in the same order. */
#pragma once

#include "cloud/providers/aws_signature.h"

typedef struct {
    np_pairs config, credentials; /* the two files */
    char *profile;
    bool profile_given; /* on the command line, which outranks keys in the environment */
    const char *region;
    const char *ca_file;
} np_aws_settings;

/* `profile` may be NULL. The caller then fills in the last two members. */
NP_CHECKED np_status np_aws_settings_read(np_aws_settings *settings, const char *profile,
                                          np_error *err);
void np_aws_settings_clear(np_aws_settings *settings);

/* The environment's variable, or else the profile's key, or else NULL. */
const char *np_aws_setting(const np_aws_settings *settings, const char *variable, const char *key);

/* The configured address of a service ("ec2"), or else its usual one in the region. Free with
 * g_free. */
char *np_aws_endpoint(const np_aws_settings *settings, const char *service);

NP_CHECKED np_status np_aws_find_key(const np_aws_settings *settings, np_aws_key *out,
                                     np_error *err);

/* The profile that the environment names, or NULL. */
const char *np_aws_environment_profile(void);
