#!/bin/sh
# Usage: embed.sh lua_library|program_library|device_sources FILE...
# Prints a C file that holds the files in a table of that name.
set -eu
table=$1
shift
if [ "$table" != device_sources ]; then
    echo '#include "bindings/binding.h"'
    echo "const lua_source ${table}[] = {"
    naming='s|^scripts/||; s|\.lua$||; s|/init$||; s|/|.|g'
    # A module gets the library's private `require` as its argument, on its first line so that line numbers hold.
    prefix='local require = ... '
else
    echo '#include "runtime/cuda/compile.h"'
    echo 'const device_source device_sources[] = {'
    naming='s|^runtime/include/||'
    prefix=
fi
characters=$(echo "$prefix" | sed "s/./'&',/g")
for file in "$@"; do
    echo "{\"$(echo "$file" | sed "$naming")\", (const char *)(const unsigned char[]){$characters"
    echo "#embed <$file> suffix(,)"
    echo "0}, ${#prefix} + $(wc -c < "$file")},"
done
echo '{}};'
