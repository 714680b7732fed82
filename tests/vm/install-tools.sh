#!/bin/sh
# Install QEMU, and build the virtual machine's disk into .tools/vm unless it is there. Delete that folder to renew it.
set -eu
vm=$(pwd)/.tools/vm
PATH=$PATH:/usr/sbin

if ! { command -v qemu-system-x86_64 && command -v mmdebstrap && command -v socat && command -v mke2fs; } >/dev/null; then
    tools="qemu-system-x86 mmdebstrap socat e2fsprogs debian-archive-keyring"
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "Install Debian's $tools, and try again." >&2
        exit 1
    fi
    echo "Installing Debian's $tools with apt-get"
    apt-get update -qq || echo "Some package lists could not be fetched; trying with the others."
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends \
        --option DPkg::Lock::Timeout=300 $tools >/dev/null
fi

[ -e "$vm/root.img" ] && exit
if [ "$(id -u)" != 0 ]; then
    echo "Building the virtual machine's disk needs root. Run this script once with sudo." >&2
    exit 1
fi
echo "Building a Debian 12 machine into $vm, which takes a few minutes"
mkdir -p "$vm"
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
mmdebstrap --quiet --variant=minbase --architectures=amd64 --dpkgopt=force-unsafe-io \
    --include=systemd-sysv,udev,dbus,libpam-systemd,iproute2,procps,nfs-kernel-server,python3,linux-image-cloud-amd64 \
    bookworm "$root"
chmod 755 "$root"
cp "$root"/boot/vmlinuz-* "$vm/kernel"
cp "$root"/boot/initrd.img-* "$vm/initrd"
# Each run of the tests brings its own files on a second disk, whose `boot` script sets the machine up.
mkdir "$root/opt/rmbus"
echo "/dev/vdb /opt/rmbus ext4 defaults 0 0" >"$root/etc/fstab"
printf '#!/bin/sh\nexec /opt/rmbus/boot >/dev/console 2>&1\n' >"$root/etc/rc.local"
chmod +x "$root/etc/rc.local"
ln -s /dev/null "$root/etc/systemd/system/serial-getty@ttyS0.service" # It would take the console from that script.
mke2fs -q -t ext4 -d "$root" "$vm/partial.img" 3G
mv "$vm/partial.img" "$vm/root.img"
