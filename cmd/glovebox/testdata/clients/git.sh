# Usage: git.sh URL. Clones, fetches and pushes, and says which pushes failed.
set -e
exec 2>&1
export GIT_AUTHOR_NAME=Agent GIT_AUTHOR_EMAIL=agent@example.com GIT_COMMITTER_NAME=Agent GIT_COMMITTER_EMAIL=agent@example.com
commit() { head -c "$2" /dev/urandom >"$1" && git add "$1" && git commit -qm "$1"; }
push() { git push origin "$@" || echo "failed: $*"; }

git clone -q "https://x-access-token:$GIT_TOKEN@${1#https://}" /tmp/shop
cd /tmp/shop
git fetch -q
commit small 10
push main main:topic :old
commit unwanted 10
push main
git reset -q --hard origin/main

# From here the token comes from a helper, after the host has asked for it.
git remote set-url origin "$1"
git config credential.helper '!f() { echo username=x-access-token; echo "password=$GIT_TOKEN"; }; f'
commit large 2M
push main
commit huge 11M
push main:huge
curl -sS -X DELETE "$1"
