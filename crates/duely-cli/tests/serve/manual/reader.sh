#!/usr/bin/env bash
# Runs page.sh, the commands of the page named by $1, as its reader would. Any failure is fatal.
set -Eeuo pipefail
trap 'echo "failed, at line $LINENO of ${BASH_SOURCE[0]}: $BASH_COMMAND" >&2' ERR

server=
stop() {
    kill "$1"
    wait "$1"
}

curl() { command curl --silent --show-error --fail-with-body "$@"; }

# Two commands run until they are stopped.
duely() {
    echo "duely $*" >&2
    if [[ $1 == serve && $* != *--check* ]]; then
        [[ -z $server ]] || stop "$server"
        : >serving
        "$DUELY" "$@" >serving &
        server=$!
        until [[ -s serving ]]; do
            kill -0 "$server"
            sleep 0.05
        done
    elif [[ $1 == work ]]; then
        # The job is gone only once the worker's command has succeeded.
        "$DUELY" send "$2" probe --id probe
        "$DUELY" "$@" &
        while "$DUELY" get "$2" probe --json >job; do
            kill -0 $!
            jq --exit-status '.last_error == null' job >/dev/null || { cat job && false; }
            sleep 0.05
        done
        stop $!
    else
        "$DUELY" "$@"
    fi
}

# What each page takes for granted.
case $1 in
README.md) printf '#!/bin/sh\nexec cat\n' >send-mail.sh && chmod +x send-mail.sh ;;
docs/moving.md) duely send orders hello ;;
docs/operations.md) duely send invoices hello --id order-7 --in 1h ;;
docs/relay.md) duely send orders.delayed hello --id order-7 --in 1h ;;
docs/stores.md) duely send mail hello ;;
esac

# shellcheck source=/dev/null
source page.sh
[[ -z $server ]] || stop "$server"
