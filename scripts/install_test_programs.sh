#!/bin/sh
# Gets from Debian the programs that tests need and this machine lacks. Where it may not, those tests skip.
# Servers are only unpacked, into the virtual environment named by $1: installing one would start it.
unpacked="$(cd "$1" && pwd)/debian"
to_install=""
to_unpack=""
has() { PATH="$PATH:$unpacked/usr/bin:$unpacked/usr/sbin" command -v "$1" >/dev/null 2>&1; }

has chromium-headless-shell || has chromium || has chromium-browser || has google-chrome ||
    to_install="chromium-headless-shell fonts-wqy-microhei"
has gcc || to_install="$to_install gcc libc6-dev"
has git || to_install="$to_install git"
has openssl || to_install="$to_install openssl"
has prometheus || to_unpack="$to_unpack prometheus"
has nginx || to_unpack="$to_unpack nginx"
has victoria-metrics || to_unpack="$to_unpack victoria-metrics"
is_postgres() { for path in "$@"; do [ -x "$path" ] && return 0; done; return 1; }
is_postgres /usr/lib/postgresql/*/bin/postgres "$unpacked"/usr/lib/postgresql/*/bin/postgres ||
    to_unpack="$to_unpack postgresql"

[ -z "$to_install$to_unpack" ] && exit 0
skipped() { echo "$1, so the tests that need these will skip:$2"; }
has apt-get || { skipped "There is no apt here" "$to_install$to_unpack"; exit 0; }
if [ "$(id -u)" = 0 ]; then as_root="env"; elif sudo -n true 2>/dev/null; then as_root="sudo -n env"; else as_root=false; fi
$as_root apt-get update -qq >/dev/null

# shellcheck disable=SC2086
if [ -n "$to_install" ]; then
    echo "Installing from Debian for the tests: $to_install"
    $as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $to_install >/dev/null ||
        skipped "Could not use apt" "$to_install"
fi
for package in $to_unpack; do
    if [ "$package" = postgresql ]; then  # which only names this release's version
        package="$(apt-cache depends postgresql | sed -n 's/.*Depends: \(postgresql-[0-9]*\)$/\1/p')"
        libraries="$(apt-cache depends "$package" | sed -n '/llvm/d; s/^ *Depends: \(lib.*\)$/\1/p')"
        # shellcheck disable=SC2086
        $as_root DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $libraries >/dev/null
    fi
    echo "Unpacking Debian's $package into $unpacked"
    folder="$(mktemp -d)"
    (cd "$folder" && apt-get download -qq "$package" 2>/dev/null && dpkg -x ./*.deb "$unpacked") ||
        skipped "Could not download it" " $package"
    rm -r "$folder"
done
