#!/bin/sh
# Fills each process's volume, under /srv/volumes, with its own key and the public part.
set -eu
cd /srv/volumes

if [ ! -e coordinator/ready ]; then
    draft=$(mktemp -d)
    pushsa deploy frozenlake network.agents=4 --to hosts --address coordinator:7470 \
        --out "$draft" >/dev/null
    for process in *; do
        cp -r "$draft/public" "$draft/$process.toml" "$process/"
    done
    rm -r "$draft"
    chown -R 1000:1000 .
    touch coordinator/ready
fi

# Docker makes a missing folder as root, and the collector is not root.
chown 1000:1000 /srv/results
