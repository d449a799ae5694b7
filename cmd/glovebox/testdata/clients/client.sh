# Usage: client.sh URL. Sends each request with curl, and prints its answer.
set -e
send() { curl -sS -w ' %{http_code}\n' -H "Authorization: Bearer $KEY" -H 'Content-Type: application/json' "$@"; }

send "$1/items"
send "$1/admin/keys"
send "$1/items" -d '{"name": "wanted"}'
send "$1/items" -d '{"name": "unwanted"}'
head -c 24M /dev/zero | send "$1/items" -X POST -T - # chunked, so its size shows only as it is read
