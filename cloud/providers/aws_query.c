#include "cloud/providers/aws_query.h"

#include "cloud/settings.h"
#include "cloud/tree.h"
#include <libxml/parser.h>
#include <string.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(xmlDoc, xmlFreeDoc)

/* The lists whose name on the wire is not their name in JSON, by EC2's service model. */
static const char *const wire_names[][2] = {
    {"BlockDeviceMappings", "BlockDeviceMapping"},
    {"ElasticInferenceAccelerators", "ElasticInferenceAccelerator"},
    {"Filters", "Filter"},
    {"Groups", "SecurityGroupId"},
    {"InstanceIds", "InstanceId"},
    {"Ipv4Prefixes", "Ipv4Prefix"},
    {"Ipv6Prefixes", "Ipv6Prefix"},
    {"LicenseSpecifications", "LicenseSpecification"},
    {"NetworkInterfaces", "NetworkInterface"},
    {"Resources", "ResourceId"},
    {"SecondaryInterfaces", "SecondaryInterface"},
    {"SecurityGroupIds", "SecurityGroupId"},
    {"SecurityGroups", "SecurityGroup"},
    {"TagSpecifications", "TagSpecification"},
    {"Tags", "Tag"},
    {"Values", "Value"},
    {"Versions", "LaunchTemplateVersion"},
};

static const char *wire_name(const char *prefix, const cJSON *member)
{
    /* Inside a NetworkInterface, these two keep their names. */
    if (*prefix == '\0' && strcmp(member->string, "Ipv6Addresses") == 0)
        return "Ipv6Address";
    if (g_str_has_prefix(prefix, "SecondaryInterface.") &&
        strcmp(member->string, "PrivateIpAddresses") == 0)
        return "PrivateIpAddress";
    for (size_t i = 0; cJSON_IsArray(member) && i < G_N_ELEMENTS(wire_names); i++)
        if (strcmp(member->string, wire_names[i][0]) == 0)
            return wire_names[i][1];
    return member->string;
}

static void flatten(GString *form, const char *prefix, const cJSON *value)
{
    if (cJSON_IsString(value)) {
        np_form_add(form, prefix, value->valuestring);
    } else if (cJSON_IsNumber(value) || cJSON_IsBool(value)) {
        g_autofree char *text = np_json_print(value, false);
        np_form_add(form, prefix, text);
    }
    unsigned position = 0;
    const cJSON *member = NULL;
    cJSON_ArrayForEach (member, value) {
        g_autofree char *name = cJSON_IsArray(value) ? g_strdup_printf("%s.%u", prefix, ++position)
                                                     : g_strconcat(prefix, *prefix ? "." : "",
                                                                   wire_name(prefix, member), NULL);
        flatten(form, name, member);
    }
}

np_http_request *np_aws_request(const char *endpoint, const char *version, const char *action,
                                const cJSON *parameters)
{
    g_autoptr(GString) form = g_string_new(NULL);
    np_form_add(form, "Action", action);
    np_form_add(form, "Version", version);
    flatten(form, "", parameters);
    /* As AWS's own clients spell it, since emulators encode the form again to check a signature. */
    g_string_replace(form, "%20", "+", 0);
    g_autofree char *url = g_strconcat(endpoint, g_str_has_suffix(endpoint, "/") ? "" : "/", NULL);
    return np_http_request_new("POST", url, "application/x-www-form-urlencoded", form->str);
}

static cJSON *from_xml(xmlNode *element)
{
    xmlNode *inner = xmlFirstElementChild(element);
    if (inner == NULL) {
        xmlChar *text = xmlNodeGetContent(element);
        cJSON *leaf = cJSON_CreateString((const char *)text);
        xmlFree(text);
        return leaf;
    }
    bool list = strcmp((const char *)inner->name, "item") == 0;
    cJSON *tree = list ? cJSON_CreateArray() : cJSON_CreateObject();
    for (; inner != NULL; inner = xmlNextElementSibling(inner))
        cJSON_AddItemToObject(tree, (const char *)inner->name, from_xml(inner));
    return tree;
}

static void *start_libxml(void *unused)
{
    xmlInitParser();
    return unused;
}

/* NULL for anything but XML without a document type, which could declare entities. */
static cJSON *parse(const GString *text)
{
    static GOnce once = G_ONCE_INIT;
    (void)g_once(&once, start_libxml, NULL);
    g_autoptr(xmlDoc) document =
        xmlReadMemory(text->str, (int)text->len, NULL, NULL,
                      XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    if (document == NULL || document->intSubset != NULL)
        return NULL;
    return from_xml(xmlDocGetRootElement(document));
}

/* EC2 wraps its error once more than STS does. */
static const cJSON *error_of(const cJSON *reply)
{
    return np_tree_at(reply, "Errors/Error") ?: np_tree_at(reply, "Error");
}

np_status np_aws_reply(const np_http_request *request, cJSON **out, np_error *err)
{
    if (request->status == 0)
        return np_error_pass(&request->error, err);
    g_autoptr(cJSON) reply = parse(request->reply);
    if (reply != NULL && np_http_succeeded(request)) {
        *out = g_steal_pointer(&reply);
        return NP_OK;
    }
    const char *action = strchr(request->body, '=') + 1;
    np_error_write(err, NP_EFAILED, "aws answered %.*s with %ld: %.500s (%.80s)",
                   (int)strcspn(action, "&"), action, request->status,
                   np_json_text(error_of(reply), "Message") ?: "not a reply of the API",
                   np_json_text(error_of(reply), "Code") ?: "no code");
    np_error_redact(err, np_pairs_get(&request->headers, "X-Amz-Security-Token"));
    return NP_EFAILED;
}

bool np_aws_refused_with(const np_http_request *request, const char *codes)
{
    g_autoptr(cJSON) reply = request->status >= 400 ? parse(request->reply) : NULL;
    const char *code = np_json_text(error_of(reply), "Code");
    return code != NULL && g_regex_match_simple(codes, code, 0, 0);
}
