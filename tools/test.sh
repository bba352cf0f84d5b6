#!/bin/sh
# Usage: test.sh BUILD. Runs the C tests and the specs on each target, as many at once as there are cores: the CUDA
# emulator, every instruction set that this machine has, the module in each interpreter, the example hosts, ranks under
# mpirun, failed allocations and the installation. TEST_TARGETS picks among them, and can also name huge and soak.
set -u
export NEAP_BUILD="$1"
build=$(cd "$NEAP_BUILD" && pwd)
neap="$NEAP_BUILD/bin/neap"
busted=$(command -v busted)
counts="$build/test-counts"

# Debian keeps Lua's C modules, which busted needs, in a folder that not every LuaJIT searches.
export LUA_CPATH_5_4="$NEAP_BUILD/lua5.4/?.so;;"
LUA_CPATH="$NEAP_BUILD/lua/?.so;$(pkg-config --variable=libdir luajit)/lua/5.1/?.so;;"
export LUA_CPATH
export ASAN_OPTIONS=allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS="allocator_may_return_null=1 die_after_fork=0 halt_on_error=1 suppressions='$PWD/tools/tsan.supp'"

# Every runner prints TAP. One that dies, or runs nothing, counts as a failure.
run() {
    title=$1
    shift
    log="$build/test-$target.log"
    "$@" > "$log" 2>&1
    status=$?
    good=$(grep -c '^ok ' "$log")
    bad=$(grep -c '^not ok ' "$log")
    if [ "$status" != 0 ] || [ "$good" = 0 ] || [ "$bad" != 0 ]; then
        grep -v '^ok ' "$log"
        [ "$bad" != 0 ] || bad=1
    fi
    echo "$title: $good ok, $bad not ok"
    echo "$good $bad" >> "$counts"
}

# These specs measure the process or load the module into another program, which a sanitizer spoils, or train for long.
excluded=${SANITIZE:+,unsanitized}

# ThreadSanitizer is slow, so it runs only the specs that start threads. It also needs its own addresses, which
# wide randomization can take.
only=
if [ "${SANITIZE:-}" = thread ]; then
    only=--tags=threads
    if [ -z "${FIXED_ADDRESSES:-}" ] && setarch -R true 2>/dev/null; then
        exec env FIXED_ADDRESSES=1 setarch -R "$0" "$@"
    fi
fi

# A kernel is checked by the real NVRTC when it is compiled, so the cache starts empty. A sanitizer would report
# on the inside of that library.
on_emulator() {
    env NEAP_TEST_DEVICE=cuda LD_LIBRARY_PATH="$build/emulator" NEAP_EMULATOR_TALLY="$build/tally" \
        XDG_CACHE_HOME="$build/kernel-cache" ${SANITIZE:+NEAP_EMULATOR_NVRTC=none} "$@"
}

test_emulator() {
    rm -rf "$build/kernel-cache"
    : > "$build/tally"
    [ -n "${SANITIZE:-}" ] || run "the emulator's own tests" "$build/bin/emulator-tests"
    run "C tests, CUDA emulator" on_emulator "$build/bin/c-tests"
    # A sanitizer sees only the host's side, so it gets the specs that are about that.
    run "specs, CUDA emulator" on_emulator "$neap" "$busted" -o TAP --exclude-tags="cpu$excluded" \
        ${SANITIZE:+--tags=cuda} ${only:+spec/cuda_spec.lua}
    [ -n "${SANITIZE:-}" ] ||
        echo "sources that the real NVRTC also compiled: $(grep -c '^compiled' "$build/tally") of $(grep -vc '^refused' "$build/tally")"
}

# Usage: test_module TITLE EXCLUDED_TAGS INTERPRETER... The files left out start programs of their own choice, so they
# would only repeat themselves.
test_module() {
    host=$1
    tags=cuda,hosts,mpi,jit,program$2
    shift 2
    run "specs, the module in $host" env NEAP_TEST_HOST="$*" "$@" "$busted" -o TAP --exclude-tags="$tags" \
        --exclude-pattern='^cuda_' --exclude-pattern='^docs_' --exclude-pattern='^program_' --exclude-pattern='^repl_'
}

test_allocations() {
    for host in "$build"/bin/allocation-tests-*; do
        run "failed allocations, ${host##*-}" "$host"
    done
}

# For a build that tools/ports.mk made. These specs are the numeric ones, none of which starts a program.
test_arm64() {
    export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu LUA_CPATH="$build/sysroot/usr/lib/aarch64-linux-gnu/lua/5.1/?.so"
    # qemu 7 aborts when the forked child of a process with threads starts one.
    run "C tests, arm64" qemu-aarch64 "$build/bin/c-tests" a_forked_child_gets_a_pool_of_its_own
    set --
    for subject in attention convolution elementwise finite_difference index large matmul nn optim random \
        reduce roll sparse; do
        set -- "$@" "spec/${subject}_spec.lua"
    done
    run "numeric specs, arm64" qemu-aarch64 "$neap" "$busted" -o TAP --exclude-tags=cuda "$@"
}

test_target() {
    case $target in
    emulator) test_emulator ;;
    luajit) test_module "luajit with the JIT off" "" luajit -joff ;;
    no-ffi) test_module "luajit without the FFI" ,ffi,int64 luajit -l spec.support.without_ffi ;;
    lua5.4) test_module "Lua 5.4" ,ffi lua5.4 ;;
    hosts) run "specs, the example hosts" "$neap" "$busted" -o TAP --tags=hosts ;;
    mpi) run "specs, ranks under mpirun" "$neap" "$busted" -o TAP --tags=mpi --exclude-tags="cuda$excluded" ;;
    install) run "the installation" "$neap" "$busted" -o TAP spec/installation.lua ;;
    allocations) test_allocations ;;
    huge | soak) run "specs, $target" "$neap" "$busted" -o TAP "spec/$target.lua" ;;
    arm64) test_arm64 ;;
    *)
        run "C tests, $target" env NEAP_CPU="$target" "$build/bin/c-tests"
        run "specs, $target" env NEAP_CPU="$target" "$neap" "$busted" -o TAP --exclude-tags="cuda,hosts,mpi$excluded" $only
        ;;
    esac
}

# Each target has a process of its own, whose report is held back so that no two are mixed.
if [ $# = 2 ]; then
    target=$2
    report=$(test_target) || exit 1
    printf '%s\n' "$report"
    exit 0
fi

isas=baseline
[ "${TEST_TARGETS:-}" = arm64 ] || isas=$("$neap" -e 'print(table.concat(select(2, neap.cpu()), " "))' || echo none)
unsanitized="luajit no-ffi lua5.4 hosts install"
[ -z "${SANITIZE:-}" ] || unsanitized=
# ThreadSanitizer would report on the inside of MPI.
mpi=mpi
[ "${SANITIZE:-}" != thread ] || mpi=
: > "$counts"
# The longest goes first.
echo "${TEST_TARGETS:-emulator $isas $unsanitized $mpi allocations}" | sed "s/best/${isas%% *}/" | xargs -n 1 -P "$(nproc)" "$0" "$1" ||
    echo "0 1" >> "$counts"
awk '{ passed += $1; failed += $2 } END { print passed + 0 " passed, " failed + 0 " failed"; exit failed > 0 }' "$counts"
