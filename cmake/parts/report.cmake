netplace_embed(np_page_css report/page.css)

# The web page's files, and the table that finds one by its name.
file(GLOB page_files CONFIGURE_DEPENDS server/page/*.html server/page/*.css server/page/*.js)
foreach(file ${page_files})
    get_filename_component(name ${file} NAME)
    string(MAKE_C_IDENTIFIER np_web_${name} symbol)
    netplace_embed(${symbol} ${file})
    string(APPEND page_symbols "extern const char ${symbol}[];\n")
    string(APPEND page_rows "{\"${name}\", ${symbol}},\n")
endforeach()
file(CONFIGURE OUTPUT generated/page_files.c @ONLY CONTENT [[
#include "server/page.h"
@page_symbols@
const np_page_file np_page_files[] = {@page_rows@{0}};
]])
target_sources(netplace_core PRIVATE ${PROJECT_BINARY_DIR}/generated/page_files.c)
