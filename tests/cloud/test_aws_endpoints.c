/* Expected values are those that botocore resolves. */
#include "cloud/providers/aws_credentials.h"
#include "tests/support/testing.h"

static void assert_endpoint(const char *region, const char *fips, const char *expected)
{
    np_aws_settings settings = {.profile = g_strdup("default"), .region = region};
    np_pairs_set(&settings.config, "default/use_fips_endpoint", fips);
    g_autofree char *endpoint = np_aws_endpoint(&settings, "ec2");
    np_aws_settings_clear(&settings);
    assert_string_equal(endpoint, expected);
}

TEST(each_partition_has_its_own_domain)
{
    assert_endpoint("eu-west-1", NULL, "https://ec2.eu-west-1.amazonaws.com");
    assert_endpoint("cn-north-1", NULL, "https://ec2.cn-north-1.amazonaws.com.cn");
    assert_endpoint("eusc-de-east-1", NULL, "https://ec2.eusc-de-east-1.amazonaws.eu");
    assert_endpoint("us-isob-east-1", NULL, "https://ec2.us-isob-east-1.sc2s.sgov.gov");
}

TEST(fips_has_its_own_name_outside_govcloud)
{
    assert_endpoint("us-east-1", "True", "https://ec2-fips.us-east-1.amazonaws.com");
    assert_endpoint("us-gov-west-1", "true", "https://ec2.us-gov-west-1.amazonaws.com");
}

int main(void)
{
    g_unsetenv("AWS_ENDPOINT_URL");
    g_unsetenv("AWS_ENDPOINT_URL_EC2");
    g_unsetenv("AWS_USE_FIPS_ENDPOINT");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_partition_has_its_own_domain),
        cmocka_unit_test(fips_has_its_own_name_outside_govcloud),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
