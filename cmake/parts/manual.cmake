# The program writes its own man pages, from the tables that --help reads.
set(man_pages ${PROJECT_BINARY_DIR}/man1)
add_custom_command(OUTPUT ${man_pages}/netplace.1 DEPENDS netplace
    COMMAND ${CMAKE_COMMAND} -E env NETPLACE_CONFIG=/dev/null $<TARGET_FILE:netplace> man-pages
        ${man_pages})
add_custom_target(man_pages ALL DEPENDS ${man_pages}/netplace.1)
install(DIRECTORY ${man_pages} TYPE MAN)
install(DIRECTORY docs deploy TYPE DOC)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)

set(shared ${CMAKE_INSTALL_DATADIR})
install(FILES deploy/completions/bash.sh DESTINATION ${shared}/bash-completion/completions
    RENAME netplace)
install(FILES deploy/completions/_netplace DESTINATION ${shared}/zsh/vendor-completions)
install(FILES deploy/completions/netplace.fish DESTINATION ${shared}/fish/vendor_completions.d)
