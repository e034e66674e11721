#!/usr/bin/env bash
# Builds the Debian package, and prints its path.
#
#   packaging/build-deb.sh [--binary PATH] [--out FOLDER]
#
# Without --binary it makes a release build. It needs dpkg-dev and binutils, and does not need root.
set -euo pipefail
umask 022

here=$(cd "$(dirname "$0")" && pwd)
repository=$(dirname "$here")
binary='' out=$repository/target/debian
while [ $# -gt 0 ]; do
    case "$1:$#" in
    --binary:1 | --out:1) echo "$0: $1 needs a path" >&2 && exit 2 ;;
    --binary:*) binary=$2 ;;
    --out:*) out=$2 ;;
    *) echo "usage: $0 [--binary PATH] [--out FOLDER]" >&2 && exit 2 ;;
    esac
    shift 2
done
if [ -z "$binary" ]; then
    target=${CARGO_TARGET_DIR:-$repository/target}
    cargo build --release --locked --manifest-path "$repository/Cargo.toml" --target-dir "$target" -p suretydb --bin surety
    binary=$target/release/surety
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/surety
version=$("$binary" --version | cut -d ' ' -f 2)
architecture=$(dpkg --print-architecture)

install -D --strip "$binary" "$root/usr/bin/surety"
install -D -m 644 "$here/surety.service" "$root/lib/systemd/system/surety.service"
install -D -m 644 -t "$root/usr/share/doc/surety/docs" "$repository"/docs/*.md
install -m 644 "$repository/README.md" "$root/usr/share/doc/surety"
install -m 644 "$repository/LICENSE" "$root/usr/share/doc/surety/copyright"
install -D -t "$root/DEBIAN" "$here"/debian/{postinst,prerm,postrm}
completions() { "$binary" completions "$1" | install -D -m 644 /dev/stdin "$root/usr/share/$2"; }
completions bash bash-completion/completions/surety
completions zsh zsh/vendor-completions/_surety
completions fish fish/vendor_completions.d/surety.fish

# dpkg-shlibdeps wants to be in a source package.
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O "$root/usr/bin/surety" | sed -n 's/^shlibs:Depends=//p')
cat >"$root/DEBIAN/control" <<CONTROL
Package: surety
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-Surety} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk --apparent-size "$root" | cut -f 1)
Depends: $libraries, passwd, init-system-helpers
Suggests: postgresql-client
Section: database
Priority: optional
Description: transactional SQL database that speaks PostgreSQL's protocol
 The server, its tools, and a systemd service that keeps its data in
 /var/lib/surety/data and listens on loopback.
CONTROL
(cd "$root" && find lib usr -type f -exec md5sum {} + >DEBIAN/md5sums)

package=$out/surety_${version}_$architecture.deb
mkdir -p "$out"
dpkg-deb --root-owner-group -Zgzip --build "$root" "$package" >&2
echo "$package"
