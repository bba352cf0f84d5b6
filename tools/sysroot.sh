#!/bin/sh
# Usage: sysroot.sh ARCHITECTURE FOLDER PACKAGE... Unpacks another architecture's Debian packages into the folder,
# without their dependencies. apt works on lists of its own there, so the machine's packages stay as they are.
set -eu
architecture=$1
mkdir -p "$2/apt/lists/partial"
folder=$(cd "$2" && pwd)
shift 2

foreign_apt() {
    apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
        -o Dir::State::lists="$folder/apt/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$folder/apt" \
        -o APT::Sandbox::User="$(id -un)" "$@"
}

echo "Unpacking into $folder, for $architecture: $*"
cd "$folder/apt"
# One unreachable repository should not stop a download that the others can serve.
foreign_apt update || true
foreign_apt download "$@"
for package in *.deb; do
    dpkg-deb --extract "$package" "$folder"
done
rm -rf "$folder/apt"
