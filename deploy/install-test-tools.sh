#!/bin/sh
# Install each named program unless it is here already: Debian's package as root, or else conda-forge's into $1.
set -eu
prefix=$(pwd)/$1
shift

from_debian() {
    [ -n "$1" ] && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || return 1
    echo "Installing Debian's $1 with apt-get"
    apt-get update -qq &&
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
            --option DPkg::Lock::Timeout=300 $1 >/dev/null
}

from_conda_forge() {
    [ -n "$1" ] && conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
    echo "Installing conda-forge's $1 into $prefix with $(basename "$conda")"
    if [ -d "$prefix/conda-meta" ]; then verb=install; else verb=create; fi
    "$conda" $verb --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$1"
}

for program in "$@"; do
    command -v "$program" >/dev/null && continue
    case $program in
    chromium) debian="chromium fonts-dejavu-core" forge= ;;
    prometheus | promtool) debian=prometheus forge=prometheus ;;
    mpicc.openmpi | mpirun.openmpi) debian="openmpi-bin libopenmpi-dev gcc" forge= ;;
    mpicc.mpich | mpirun.mpich) debian="mpich libmpich-dev gcc" forge= ;;
    systemd-analyze) debian=systemd forge= ;;
    docker-compose)
        docker compose version >/dev/null 2>&1 && continue
        debian= forge=docker-compose # Debian 12 has only the old one, written in Python.
        ;;
    *) debian= forge= ;;
    esac
    from_debian "$debian" || from_conda_forge "$forge" || {
        echo "$program is missing. Install ${debian:+"Debian's $debian"}${debian:+${forge:+ or }}${forge:+"conda-forge's $forge"}, and try again." >&2
        exit 1
    }
done
