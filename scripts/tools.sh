# shellcheck shell=bash
# Sourced by scripts/test and .ci/run: installs what they need, or says exactly what to run.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/flamewatch

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

have() { command -v "$1" > /dev/null; }

# Each argument is COMMAND:PACKAGE, or a Debian package that has no command.
require_packages() {
    local need missing=() as_root=()
    for need in "$@"; do
        if [[ $need == *:* ]]; then
            have "${need%:*}" || missing+=("${need#*:}")
        elif have dpkg-query && [[ $(dpkg-query -Wf '${db:Status-Status}' "$need" 2>&1) != installed ]]; then
            missing+=("$need")
        fi
    done
    ((${#missing[@]})) || return 0
    if ! have apt-get; then
        echo "Install what Debian calls ${missing[*]}, then run this again." >&2
        return 1
    fi
    ((EUID == 0)) || as_root=(sudo --non-interactive)
    if ! "${as_root[@]}" true 2> /dev/null; then
        echo "Packages are missing, and only root can install them. Run this, then try again:" >&2
        echo "    sudo apt-get update && sudo apt-get install ${missing[*]}" >&2
        return 1
    fi
    step "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends "${missing[@]}"
}

require_rust() {
    have cargo || { echo "Install Rust 1.95 or later with rustup, then run this again." >&2; return 1; }
    require_packages cc:gcc libc6-dev
}

require_npm_packages() {
    require_packages node:nodejs npm:npm
    [[ e2e/node_modules/.package-lock.json -nt e2e/package-lock.json ]] && return
    step "Installing the browser tests' packages"
    (cd e2e && npm ci --no-audit --no-fund)
}

# Node.js 24 began to leave logs behind, and a test checks that they are removed.
offer_new_node() {
    local folder=$cache/test-node
    ((EUID != 0)) || folder=/var/cache/flamewatch/test-node
    [[ -z ${FLAMEWATCH_TEST_NEW_NODE:-} ]] && have micromamba || return 0
    if [[ ! -x $folder/bin/node ]]; then
        step "Installing Node.js 24 in $folder"
        (umask 022 && micromamba create --yes --quiet --prefix "$folder" --channel conda-forge nodejs=24)
    fi
    export FLAMEWATCH_TEST_NEW_NODE=$folder/bin/node
}

# The recorder's tests profile Go programs. Without Go, those tests say so and skip.
offer_go() {
    local folder=$cache/test-runtimes
    # Under root those tests run as nobody, who cannot enter root's home.
    ((EUID != 0)) || folder=/var/cache/flamewatch/test-runtimes
    [[ -n ${FLAMEWATCH_TEST_GO:-} ]] && return
    if [[ ! -x $folder/bin/go ]]; then
        if ! have micromamba; then
            echo "note: some tests need go, on PATH or named by FLAMEWATCH_TEST_GO." \
                "With micromamba on PATH, this script installs it." >&2
            return
        fi
        step "Installing Go in $folder"
        (umask 022 && micromamba create --yes --quiet --prefix "$folder" --channel conda-forge go-nocgo)
    fi
    export FLAMEWATCH_TEST_GO=$folder/bin/go
}

# Each version of Python has a layout of its own. One that ends in t is free-threaded.
offer_pythons() {
    local folder=$cache/test-python version build
    ((EUID != 0)) || folder=/var/cache/flamewatch/test-python
    [[ -z ${FLAMEWATCH_TEST_PYTHONS:-} ]] && have micromamba || return 0
    for version in 3.8 3.9 3.10 3.11 3.12 3.13 3.14 3.15 3.13t 3.14t; do
        [[ ! -x $folder/$version/bin/python3 ]] || continue
        build=cp${version/./}
        [[ $version == 3.1[3-9]* ]] || build=cpython
        step "Installing Python $version in $folder"
        (umask 022 && micromamba create --yes --quiet --no-pyc --prefix "$folder/$version" --channel conda-forge \
            "python=${version%t}=*_$build")
    done
    export FLAMEWATCH_TEST_PYTHONS=$folder
}

# The JVM's tables differ most between Debian's version and the newest that flamewatch reads.
offer_new_jdk() {
    local folder=$cache/test-jdk
    ((EUID != 0)) || folder=/var/cache/flamewatch/test-jdk
    [[ -z ${FLAMEWATCH_TEST_NEW_JAVA:-} ]] && have micromamba || return 0
    if [[ ! -x $folder/bin/java ]]; then
        step "Installing OpenJDK 25 in $folder"
        (umask 022 && micromamba create --yes --quiet --prefix "$folder" --channel conda-forge openjdk=25)
    fi
    export FLAMEWATCH_TEST_NEW_JAVA=$folder/bin/java
}

# Go changed its table of functions in 1.18, and one test strips a program with the older table.
offer_old_go() {
    local folder=$cache/test-go-1.17
    [[ -n ${FLAMEWATCH_TEST_GO_1_17:-} ]] && return
    if [[ ! -x $folder/bin/go ]]; then
        have micromamba || return 0
        step "Installing Go 1.17 in $folder"
        micromamba create --yes --quiet --prefix "$folder" --channel conda-forge go-nocgo=1.17
    fi
    export FLAMEWATCH_TEST_GO_1_17=$folder/bin/go
}
