#!/usr/bin/env bash
# usage: aarch64_root.sh FOLDER
# Unpacks Debian's arm64 packages into FOLDER/root, to link against and to boot, and its kernels into FOLDER/kernel-*.
# The package lists are private, so this machine's own stay as they are.
set -euo pipefail

home=$1
packages=(libdw-dev libelf-dev libiberty-dev liblzma-dev libzstd-dev zlib1g-dev
          bash busybox-static coreutils dash g++ gdb gzip libc-bin libc6-dbg python3
          python3-pytest util-linux xz-utils zstd)
declare -A kernels=([4k]=linux-image-arm64 [16k]=linux-image-6.12-arm64-16k)

stamp=$(sha256sum < "$0")
[[ $(cat "$home/stamp" 2> /dev/null) != "$stamp" ]] || exit 0
rm -rf "$home"/{stamp,root,apt,kernel-*}
mkdir -p "$home"/apt/{lists,archives}/partial "$home"/root/{dev,proc,sys,tmp,var/tmp}
cd "$home/apt"
touch status
options=(-qq -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o "APT::Sandbox::User=$(id -un)"
         -o "Dir::State=$PWD" -o "Dir::State::status=$PWD/status" -o "Dir::Cache=$PWD")
apt-get "${options[@]}" update
apt-get "${options[@]}" install -y --download-only --no-install-recommends "${packages[@]}"
for package in archives/*.deb; do dpkg-deb -x "$package" ../root; done

for name in "${!kernels[@]}"; do
  image=$(apt-cache "${options[@]}" depends "${kernels[$name]}" | awk '/Depends: linux-image/ { print $2 }')
  apt-get "${options[@]}" download "$image"
  mkdir "../kernel-$name"
  # Only the modules by which the machine reads our folders.
  dpkg-deb --fsys-tarfile "$image"_*.deb |
    tar -x -C "../kernel-$name" --wildcards --transform 's|.*/||' --no-anchored \
      'vmlinuz-*' '*/9p*.ko*' '*/virtio_mmio.ko*' '*/overlay.ko*' '*/fs/[nf][es][tc][fa]*.ko*'
  find "../kernel-$name" -name '*.xz' -exec xz -d {} +
done

cd ../root
# The linker would follow these out of the folder.
find usr/lib -lname '/*' -printf '%p %l\n' | while read -r link goal; do ln -sfnr ".$goal" "$link"; done
# The tests need the C library's names, but not its lines, which are slow to read.
find usr/lib/debug -size +1M -exec aarch64-linux-gnu-objcopy --strip-debug {} \;
# What the packages' own scripts would do.
ln -s gcc usr/bin/cc
ln -s g++ usr/bin/c++
ln -s ../../bin/true usr/bin/true
echo 'root:x:0:0::/tmp:/bin/sh' > etc/passwd
/usr/bin/python3 -m compileall -q -s "$PWD" -p / usr/lib/python3{,.11}

rm -r ../apt
echo "$stamp" > ../stamp
