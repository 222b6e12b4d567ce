# shellcheck shell=sh
# The root of a tree: runs a command, and stays until its watchdog has ended every descendant.
# Standard input and output are a socket to lagswarm, and standard error is the command's output.
command=$1 watchdog=$2
shift 2
exec 3<&0 4>&2 </dev/null 2>/dev/null
# A command may signal its whole group. What is caught here, it does not inherit.
trap : HUP INT QUIT PIPE TERM

(
    trap '' HUP PIPE TERM
    exec sh -c "$watchdog" watchdog $$ "$@" <&3 >/dev/null 3<&- 4>&-
) &
# lagswarm waits for this first line, so the watchdog will find the command's process.
(
    echo $!
    exec sh -c "$command" >&4 2>&4 3<&- 4>&-
)
echo $?

exec 4>&-
trap '' HUP INT QUIT TERM
wait
