#!/bin/sh
# Fills each process's volume, under /srv/volumes, with its own key and the public part.
set -eu
cd /srv/volumes

if [ ! -e coordinator/ready ]; then
    draft=$(mktemp -d)
    pushsa deploy frozenlake network.agents=4 --to compose --out "$draft" >/dev/null
    for process in *; do
        cp -r "$draft/public" "$draft/$process.toml" "$process/"
    done
    rm -r "$draft"
    touch coordinator/ready
fi

# Whoever owns the clone gets the keys, and so the processes and their results.
chown -R --reference="$0" . /srv/results
