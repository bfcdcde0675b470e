#!/usr/bin/env bash
# A tour of the HTTP API with curl. Start `filbert dev`, and run this. It writes to the catalog `tour`, and drops it at the end.
set -euo pipefail
member=${1:-http://127.0.0.1:5700}
catalog=$member/v1/catalogs/tour
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# Runs curl and prints the answer. It stops the tour unless that has the status which is given first.
expect() {
    local status
    : >"$scratch/body"
    status=$(curl --silent --show-error --dump-header "$scratch/head" --output "$scratch/body" --write-out '%{http_code}' "${@:2}")
    echo "$status $(cat "$scratch/body")"
    [[ $status == "$1" ]]
}

# A header of the last answer.
header() {
    grep -i "^$1:" "$scratch/head" | cut -d ' ' -f 2- | tr -d '\r'
}

echo '# A record is bytes with a content type.'
expect 201 -X PUT "$catalog/records/doi:10.5063/F1" -H 'Content-Type: application/xml' --data-binary '<title>Arctic soil</title>'
expect 201 -X PUT "$catalog/records/doi:10.5063/F2" -H 'Content-Type: application/json' --data-binary '{"title": "Kelp", "year": 2024}'
expect 200 "$catalog/records/doi:10.5063/F2"
revision=$(header ETag)
written=$(header Filbert-Written)

echo '# Of two editors who read the same revision, the second is told.'
expect 200 -X PUT "$catalog/records/doi:10.5063/F2" -H "If-Match: $revision" --data-binary '{"title": "Giant kelp", "year": 2024}'
expect 412 -X PUT "$catalog/records/doi:10.5063/F2" -H "If-Match: $revision" --data-binary '{"title": "Seaweed"}'
expect 412 -X PUT "$catalog/records/doi:10.5063/F1" -H 'If-None-Match: *' --data-binary '<title>Another</title>'

echo '# Lists, search and the change feed.'
expect 200 "$catalog/records?prefix=doi:10.5063/&limit=1"
expect 200 --get "$catalog/records" --data-urlencode 'where=year > 2020'
expect 200 "$catalog/changes"

echo '# A delete, the history, and the way back.'
expect 200 -X DELETE "$catalog/records/doi:10.5063/F1"
expect 404 "$catalog/records/doi:10.5063/F1"
expect 200 "$catalog/history/doi:10.5063/F2"
expect 200 -X POST "$catalog/revert?to=$written"
expect 200 "$catalog/records/doi:10.5063/F1"

echo "# A map's entry."
expect 201 -X PUT "$member/v1/maps/tour/entries/ada?ttl=1h" --data-binary '{"items": 3}'
expect 304 "$member/v1/maps/tour/entries/ada" -H "If-None-Match: $(header ETag)"
expect 204 -X DELETE "$member/v1/maps/tour/entries/ada"

expect 200 -X DELETE "$catalog"
