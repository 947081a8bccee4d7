#!/usr/bin/env bash
# usage: aarch64_machine.sh FOLDER KERNEL CPU COMMAND...
# Runs the command in an emulated aarch64 machine, in the present folder, and ends with its status. FOLDER is one that
# aarch64_root.sh has filled, KERNEL is 4k or 16k, and CPU is a model of QEMU's. The machine has no network. It can read
# that root, the present folder and what tools/interpreters.py has put in XDG_CACHE_HOME. It writes only to its memory.
set -euo pipefail

home=$(realpath "$1")
kernel=$home/kernel-$2
cpu=$3
shift 3
cache=$XDG_CACHE_HOME
start=$(mktemp -d)
trap 'rm -r "$start"' EXIT

mkdir -p "$start"/files/{bin,modules,lower,upper,root}
cp "$home/root/bin/busybox" "$start/files/bin"
cp "$kernel"/*.ko "$start/files/modules"
printf '%q ' "$@" > "$start/files/command"
cat > "$start/files/init" <<END
#!/bin/busybox sh
/bin/busybox --install -s /bin
# Each kernel has some of these built in.
for name in virtio_mmio fscache netfs fscache 9pnet 9pnet_virtio 9p overlay; do
  insmod /modules/\$name.ko 2> /dev/null
done
share() { mkdir -p "\$2" && mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose "\$1" "\$2"; }
share root /lower
mount -t tmpfs none /upper
mkdir /upper/files /upper/work
mount -t overlay -o lowerdir=/lower,upperdir=/upper/files,workdir=/upper/work none /root
mount -t proc none /root/proc
mount -t sysfs none /root/sys
mount -t devtmpfs none /root/dev
mkdir /root/dev/shm
for folder in dev/shm tmp; do mount -t tmpfs none /root/\$folder; done
ln -s /proc/self/fd /root/dev/fd
share project "/root$PWD"
share cache "/root$cache/pystack-sample"
ip link set lo up
cp /command /root
export HOME=/tmp XDG_CACHE_HOME="$cache" LANG=C.UTF-8 PATH=/usr/bin:/bin:/usr/sbin:/sbin CI=true
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
exec switch_root /root /bin/bash -c 'cd "\$0" && bash /command < /dev/null 2>&1 | cat
  echo "status in the machine: \${PIPESTATUS[0]}"; busybox poweroff -f' "$PWD"
END
chmod +x "$start/files/init"
(cd "$start/files" && find . | cpio --quiet -o -H newc) > "$start/initrd"

shares=()
for share in "root=$home/root" "project=$PWD" "cache=$cache/pystack-sample"; do
  shares+=(-fsdev "local,id=${share%%=*},path=${share#*=},security_model=none,readonly=on,multidevs=remap"
           -device "virtio-9p-device,fsdev=${share%%=*},mount_tag=${share%%=*}")
done
# The machine's clock counts its instructions, 1 ns for each, so no test depends on how fast or busy this one is.
timeout --foreground 1h qemu-system-aarch64 -M virt -cpu "$cpu" -icount shift=0 -m 3072 \
  -nographic -nic none -no-reboot "${shares[@]}" \
  -kernel "$kernel"/vmlinuz-* -initrd "$start/initrd" \
  -append 'console=ttyAMA0 quiet loglevel=1 panic=-1 mitigations=off' < /dev/null | tee "$start/log"
grep -q '^status in the machine: 0' "$start/log"
