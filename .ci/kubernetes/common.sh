#!/usr/bin/env bash
# What the control plane and the nodes both need.

# Node N has the address $API_ADDRESS followed by N.
export API_ADDRESS=10.200.0.1

until_it_succeeds() {
    local attempt
    for ((attempt = 0; attempt < 900; attempt++)); do
        if "$@" &>/dev/null; then
            return
        fi
        sleep 0.1
    done
    echo "gave up waiting for: $*" >&2
    tail --lines=8 "$STATE"/*.log >&2
    return 1
}
