#!/bin/sh
# Usage: fuzz.sh BUILD. Runs each of FUZZ_TARGETS for FUZZ_SECONDS of CPU time, from FUZZ_SEED. A failure leaves its
# log and its input in BUILD/fuzz/TARGET.
set -u
build=$(cd "$1" && pwd)
neap="$build/bin/neap"
seed=${FUZZ_SEED:-1}
export FUZZ_SECONDS="${FUZZ_SECONDS:-600}"
export LUA_PATH="$PWD/?.lua;$PWD/scripts/?.lua;$PWD/scripts/?/init.lua"
export ASAN_OPTIONS=allocator_may_return_null=1:hard_rss_limit_mb=3000 UBSAN_OPTIONS=print_stacktrace=1
fuzzers="$PWD/spec/fuzz"

# The program finds hangs itself, by CPU time. Jansson has no frame pointers, so each deep stack of an allocation would
# be a new one to keep.
fuzz_parser() {
    ASAN_OPTIONS=$ASAN_OPTIONS:malloc_context_size=2:quarantine_size_mb=32
    mkdir corpus && "$neap" "$fuzzers/seeds.lua" "$target" . &&
        FUZZ_FORMAT=$target "$build/bin/fuzz-parser" -seed="$seed" -timeout=0 -reload=0 -max_len=8192 -len_control=100 \
            -verbosity=0 -print_final_stats=1 -dict=dictionary corpus
}

# Usage: fuzz_lua DEVICE [SETTING...]
fuzz_lua() {
    device=$1
    shift
    env "$@" "$neap" "$fuzzers/lua/main.lua" "$seed" "$FUZZ_SECONDS" "$device" && return
    echo "The last calls, from $(head -n 1 journal):"
    tail -n 8 journal
    return 1
}

fuzz_target() {
    case $target in
    lua) fuzz_lua cpu ;;
    emulator) fuzz_lua cuda LD_LIBRARY_PATH="$build/emulator" XDG_CACHE_HOME="$build/kernel-cache" NEAP_EMULATOR_NVRTC=none ;;
    *) fuzz_parser ;;
    esac
}

passed=0
failed=0
for target in ${FUZZ_TARGETS:-safetensors npy idx csv list forest lua emulator}; do
    folder="$build/fuzz/$target"
    rm -rf "$folder"
    mkdir -p "$folder"
    if (cd "$folder" && fuzz_target > log 2>&1); then
        passed=$((passed + 1))
        echo "fuzzing $target: $(sed -n 's/^stat::number_of_executed_units: *\(.*\)/\1 inputs/p; /^seeds /p' "$folder/log")"
    else
        failed=$((failed + 1))
        tail -n 100 "$folder/log"
        echo "fuzzing $target failed: see $folder"
    fi
done
echo "$passed passed, $failed failed"
[ "$failed" = 0 ]
