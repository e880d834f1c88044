#!/bin/sh
# A private Docker engine for the tests, with a base image that needs no registry. Run it as root.
#
#   eval "$(infra/test-docker.sh start)"
#   infra/test-docker.sh stop
set -eu

state=${GRAFT_TEST_DOCKER_STATE:-/var/tmp/graft-test-docker}
export DOCKER_HOST="unix://$state/docker.sock"
image=graft-test-base

answers() { docker info >/dev/null 2>&1; }

start_engine() {
    setsid dockerd --host "$DOCKER_HOST" --data-root "$state/data" --exec-root "$state/exec" \
        --pidfile "$state/pid" --bridge=none --iptables=false --ip-forward=false --ip-masq=false \
        >"$state/log" 2>&1 </dev/null &
    for _ in $(seq 120); do
        answers && return
        kill -0 $! 2>/dev/null || break
        sleep 0.5
    done
    tail -n 20 "$state/log" >&2
    exit 3 # installed, but this kernel will not run it
}

build_image() {
    rm -rf "$state/root"
    debootstrap --variant=minbase --include=python3,ca-certificates bookworm "$state/root" >"$state/image.log"
    rm -rf "$state/root/var/cache/apt"
    tar -C "$state/root" -c . | docker import - "$image" >/dev/null
    rm -rf "$state/root"
}

case ${1:-} in
start)
    mkdir -p "$state"
    answers || start_engine
    docker image inspect "$image" >/dev/null 2>&1 || build_image
    echo "export DOCKER_HOST=$DOCKER_HOST GRAFT_DOCKER_BASE_IMAGE=$image"
    ;;
stop)
    [ ! -f "$state/pid" ] || kill "$(cat "$state/pid")"
    ;;
*)
    echo "usage: $0 start|stop" >&2
    exit 2
    ;;
esac
