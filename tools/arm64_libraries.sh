#!/usr/bin/env bash
# Unpacks the arm64 libraries that the static agent needs into FOLDER/root, on a Debian machine of any
# kind. The system's own packages are left alone.
set -euo pipefail
mkdir -p "${1:?usage: arm64_libraries.sh FOLDER}/apt/lists/partial"
folder=$(realpath "$1")

apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "Dir::State::Lists=$folder/apt/lists" -o "Dir::Cache=$folder/apt"
    -o Dir::State::status=/dev/null -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
(cd "$folder/apt" && "${apt[@]}" download musl-dev libbearssl-dev linux-libc-dev)
for package in "$folder"/apt/*.deb; do dpkg-deb --extract "$package" "$folder/root.new"; done
rm -rf "$folder/apt" "$folder/root"
mv "$folder/root.new" "$folder/root"
