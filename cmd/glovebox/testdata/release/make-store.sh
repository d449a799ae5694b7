#!/bin/bash
# Usage: unshare --uts ./make-store.sh RELEASED_BINARY URL_OF_AN_EMPTY_POSTGRESQL_DATABASE
# It runs as root, and writes store/ from the glovebox.toml that is there.
set -euo pipefail
binary=$(realpath "$1") postgres=$2 out=$(realpath "$(dirname "$0")/store")
[ "$(readlink /proc/self/ns/uts)" != "$(readlink /proc/$PPID/ns/uts)" ] || { echo "run this under unshare --uts" >&2; exit 1; }
hostname example # a probe's report names the host
work=$(mktemp -d) && cd "$work"
export GLOVEBOX_HOME=$work/home USER=alice TZ=UTC
mkdir -m 700 home && cp "$out/glovebox.toml" home
glovebox() { "$binary" "$@"; }
waits() { "$@" </dev/null || [ $? = 3 ]; }
http() { curl -fsS -H "Authorization: Bearer $token" "$url$1" "${@:2}"; }

app=$(glovebox token create app --role run --profile standard --profile reviewed --profile local)
reviewer=$(glovebox token create reviewer --role review)
revoked=$(glovebox token create former --role admin) && glovebox token revoke former
echo sk_release | glovebox credential set Payments --host 127.0.0.1

printf 'order,amount\nA,19\nB,23\n' >orders.csv
cat >total.py <<'END'
import csv, os, sys
def main(params):
    total = sum(int(row["amount"]) for row in csv.DictReader(open("orders.csv"))) * params["factor"]
    os.mkdir("out")
    open("out/total.txt", "w").write(f"{total} {os.environ['CURRENCY']}\n")
    open("out/bytes.bin", "wb").write(bytes(range(256)))
    print("note:", sys.stdin.read())
    return {"total": total}
END
total=(run total.py --file orders.csv --env CURRENCY=EUR)
printf 'blåbær' | glovebox "${total[@]}" --params '{"factor": 1}' --json >total.json
glovebox run -c 'raise ValueError("no")' </dev/null || true
glovebox run --lang sh -c 'sleep 9' --timeout 200ms </dev/null || true
waits glovebox run --profile reviewed -c 'print("refused")'
glovebox approvals refuse "$(glovebox approvals list --json | jq -r '.[0].id')" --reason 'Not today'
waits glovebox "${total[@]}" --params '{"factor": 2}' --profile reviewed --json >held.json

cat >pay.json <<'END'
{"nodes": [
  {"id": "In", "type": "textInput", "data": {"inputFields": [{"key": "port"}]}},
  {"id": "Pay", "type": "http", "data": {"curl": "curl http://127.0.0.1:$In.port/pay -H 'Authorization: Bearer $credentials.Payments'"}},
  {"id": "Out", "type": "output", "data": {"message": "$Pay.body"}}],
 "edges": [{"source": "In", "target": "Pay"}, {"source": "Pay", "target": "Out"}]}
END
cat >refund.json <<'END'
{"nodes": [
  {"id": "In", "type": "textInput", "data": {"inputFields": [{"key": "text"}]}},
  {"id": "List", "type": "code", "data": {"codeParameters": "{\"text\": \"$In.text\"}",
    "codeSource": "def main(params):\n    return [{'amount': int(n)} for n in params['text'].split()]"}},
  {"id": "Check", "type": "approval", "data": {"summary": "Refund these", "items": "$List.result"}},
  {"id": "Sum", "type": "code", "data": {"requireApproval": true, "codeParameters": "{\"items\": \"$List.result\"}",
    "codeSource": "def main(params):\n    return sum(item['amount'] for item in params['items'])"}},
  {"id": "Out", "type": "output", "data": {"message": "$Check.items.length refunds, $Sum.result in all"}}],
 "edges": [{"source": "In", "target": "List"}, {"source": "List", "target": "Check"}, {"source": "List", "target": "Sum"},
  {"source": "Check", "target": "Out"}, {"source": "Sum", "target": "Out"}]}
END
glovebox flow add pay.json --name pay --profile local
glovebox flow add refund.json --name refund
waits glovebox flow run refund --input '{"text": "5 7 30"}' --json >flow.json

"$binary" serve 2>log &
server=$! token=$app
trap 'kill $server 2>/dev/null || true; rm -r "$work"' EXIT
until url=$(grep -oP '"listening","url":"\K[^"]+' log); do kill -0 $server && sleep 0.1; done
request='{"code": "print(open(\"a.txt\").read())", "files": [{"path": "a.txt", "content_base64": "b25jZQ=="}], "limits": {"timeout_ms": 30000}}'
once=$(http /v1/runs -H 'Idempotency-Key: once' -d "$request" | jq -r .id)
kept=$(http /v1/sandboxes -X POST | jq -r .id)
http "/v1/sandboxes/$kept/files/n.txt" -X PUT -d 6
http "/v1/sandboxes/$kept/runs" -d '{"code": "n = int(open(\"n.txt\").read())"}'
http "/v1/sandboxes/$kept/runs" -d '{"code": "n * 7"}'
http "/v1/sandboxes/$kept" -X DELETE
http /openapi.json | jq -S . >"$out/../offered/openapi.json"

# What the release says about the store, through the server and then through the command line.
token=$reviewer runs=$(glovebox runs list --json | jq -r '.[].id') flow=$(jq -r .id flow.json)
approvals=$(glovebox approvals list --all --json | jq -r '.[].id')
for route in /v1/runs "/v1/sandboxes/$kept" /v1/flows/{pay,refund} "/v1/flow-runs/$flow" "/v1/probe/$(http /v1/probe | jq -r .id)"; do
	http "$route" | jq -c --arg key "GET $route" '{($key): del(.check)}' # a workflow's check is worked out anew, not stored
done >answers
for run in $runs; do
	http "/v1/runs/$run" | jq -r '"inputs/" + .request.files[]?.path, "files/" + .files[]?.path' | while read -r file; do
		jq -nc --arg key "GET /v1/runs/$run/$file" --arg sum "$(http "/v1/runs/$run/$file" | sha256sum | cut -c-64)" '{($key): $sum}'
	done
done >files
kill $server && wait $server
glovebox audit export >"$out/head.json"
{
	printf '%s --json\n' {runs,token,credential,flow}' list' 'approvals list --all' "flow show $flow"
	printf 'runs show %s --json\n' $runs
	printf 'approvals show %s --json\n' $approvals
} | while read -r command; do glovebox $command | jq -c --arg key "$command" '{($key): .}'; done >commands
jq -n --slurpfile commands commands --slurpfile answers answers --slurpfile files files \
	--arg app "$app" --arg reviewer "$reviewer" --arg revoked "$revoked" --arg request "$request" --arg once "$once" \
	--arg total "$(jq -r .id total.json)" --arg held "$(jq -r .id held.json)" --arg flow "$flow" \
	'{tokens: {$app, $reviewer, $revoked}, ids: {$total, $held, $once, $flow}, $request,
	  commands: $commands | add, answers: $answers | add, files: $files | add}' >"$out/printed.json"

cp home/{audit,credential}.key "$out"
sqlite3 home/glovebox.db "VACUUM INTO 'copy.db'" && gzip -9n <copy.db >"$out/glovebox.db.gz"
glovebox store move "$postgres"
pg_dump --inserts --no-owner --no-privileges "$postgres" | grep -v '^\\\(un\)\?restrict ' | gzip -9n >"$out/postgres.sql.gz"
