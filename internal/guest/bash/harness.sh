# shellcheck shell=bash
# Runs a notebook's cells in one shell, so that variables, functions and the folder last. It has the
# descriptors of every harness: jobs come on 60, and 62 takes the status of each.

# An interrupt must end the cell and spare the shell. A trap can leave only the innermost function,
# so it has each further command return too, until the cell has been left.
__cell_interrupt() {
	set -o functrace
	trap '[[ ${BASH_SOURCE[*]} != */dev/fd/63* ]] || return 130' DEBUG
}
trap __cell_interrupt INT

while IFS= read -r -d '' -u 60 __cell_variables && IFS= read -r -d '' -u 60 __cell_code; do
	trap - DEBUG
	# Assignments in front of a builtin last only as long as it runs.
	eval "$__cell_variables source /dev/fd/63" 63<<<"$__cell_code" 60<&- 61>&- 62>&-
	printf -v __cell_status '\\x%x' "$?"
	printf '\0done\0%b' "$__cell_status" >&62
done
