#!/usr/bin/env bash
# Makes the certificates of a cluster with OpenSSL, in the folder DIR:
#
#   certificates.sh DIR member NAME HOST...    for a member that is reached at these names or IP addresses
#   certificates.sh DIR client USER            for a client that logs in as USER
#
# The first call also makes the authority, ca.pem and ca.key. Whoever has ca.key can make a member, so keep it off the servers.
set -euo pipefail

if (($# < 3)) || [[ $2 != member && $2 != client || ! $3 =~ ^[A-Za-z0-9][A-Za-z0-9._@-]*$ || $3 == ca ]]; then
    sed -n '4,5s/^# *//p' "$0" >&2
    exit 2
fi
folder=$1 kind=$2 name=$3
shift 3
umask 077
mkdir -p "$folder"
cd "$folder"
new=(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -config /dev/null)

if [[ ! -e ca.pem ]]; then
    "${new[@]}" -days 3650 -subj "/CN=Filbert authority" -keyout ca.key -out ca.pem \
        -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign
fi
extensions=(-addext "extendedKeyUsage=clientAuth")
if [[ $kind == member ]]; then
    # This name is what makes it a member, to --tls-peer-name.
    names=DNS:filbert.internal
    for host; do
        if [[ $host =~ ^[0-9.]+$ || $host == *:* ]]; then names+=,IP:$host; else names+=,DNS:$host; fi
    done
    extensions=(-addext "extendedKeyUsage=serverAuth,clientAuth" -addext "subjectAltName=$names")
fi
"${new[@]}" -days 825 -subj "/CN=$name" -keyout "$name.key" -out "$name.pem" -CA ca.pem -CAkey ca.key "${extensions[@]}"
echo "wrote $folder/$name.pem and $folder/$name.key"
