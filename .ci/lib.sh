# shellcheck shell=bash
# Helpers shared by the checks. Source it from the repository's root.

# as_root COMMAND...
as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need_apt COMMAND PACKAGE...: installs the packages unless COMMAND is already there.
need_apt() {
    command -v "$1" >/dev/null && return
    shift
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
}

# venv PACKAGE...: installs Python packages under target/ and puts them on the PATH.
venv() {
    [ -x target/venv/bin/pip ] || python3 -m venv target/venv
    target/venv/bin/pip install --quiet --disable-pip-version-check "$@"
    PATH="$PWD/target/venv/bin:$PATH"
}

# lint_python PATH...: ruff and mypy. What the files import must be installed already.
lint_python() {
    venv ruff==0.17.8 mypy==2.5.0
    ruff check --quiet --no-cache "$@"
    ruff format --quiet --no-cache --check "$@"
    mypy --strict --scripts-are-modules --cache-dir target/mypy "$@"
}

# eventually WHAT COMMAND...: repeats the command until it succeeds, and prints its output.
# It works in the folder $out, and shows the logs there if it gives up.
# shellcheck disable=SC2154
eventually() {
    local what=$1 deadline=$((SECONDS + 60))
    shift
    until "$@" >"$out/found"; do
        [ "$SECONDS" -lt "$deadline" ] || { tail "$out"/*.log; echo "gave up waiting for $what"; exit 1; } >&2
        sleep 0.2
    done
    cat "$out/found"
}
