#!/usr/bin/env bash
# Installs the Debian packages that are missing, for `build`, `test` or `lint`. Each set holds the one before.
# Further arguments are further packages.
set -euo pipefail

packages=(ca-certificates g++ cmake ninja-build python3 libcli11-dev libdw-dev libelf-dev libexpected-dev libfmt-dev
          libiberty-dev liblzma-dev libprotozero-dev libspdlog-dev libutfcpp-dev libzstd-dev rapidjson-dev
          robin-map-dev zlib1g-dev)
if [[ $1 != build ]]; then
  packages+=(acl catch2 chromium curl gdb golang-go libc6-dbg libcap2-bin libdebuginfod1 strace tmux xz-utils zstd
             git valgrind python3-venv python3-dev python3-dbg pypy3 gunicorn uwsgi-core uwsgi-plugin-python3 apache2-bin libapache2-mod-wsgi-py3)
fi
if [[ $1 == lint ]]; then
  packages+=(clang-format shellcheck)
fi
packages+=("${@:2}")

if ! command -v dpkg-query > /dev/null; then
  echo "warning: this is not Debian. Install what corresponds to: ${packages[*]}" >&2
  exit 0
fi
missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
  as_root=(env DEBIAN_FRONTEND=noninteractive)
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" apt-get install -qq -y --no-install-recommends "${missing[@]}"
fi
