# shellcheck shell=sh disable=SC2086
# Ends the descendants of a root process once standard input closes, as it does however lagswarm ends.
# `list` prints a line for each process of the machine: its id, its parent's and perhaps its group's.
root=$1 grace_s=$2 list=$3
members=

# Updates `members`, and fails if none is left. One that has lost its parent remains a member.
find_members() {
    table=$(eval "$list")
    earlier=unknown
    while [ "$members" != "$earlier" ]; do
        earlier=$members members=
        while read -r id parent group; do
            case $id in "$root" | "$$") continue ;; esac
            [ "$parent" != $$ ] || continue
            case " $root $earlier " in *" $id "* | *" $parent "* | *" ${group:-none} "*)
                members="$members $id"
                ;;
            esac
        done <<END
$table
END
    done
    [ -n "$members" ]
}

read -r _
find_members || exit 0
kill -s TERM $members
kill -s CONT $members

sleep "$grace_s" &
timer=$!
while find_members && kill -s 0 $timer; do
    sleep 0.02
done
[ -n "$members" ] || kill -s KILL $timer
wait

# A process may start another before it is killed, or belong to another user.
rounds=50
while [ $rounds -gt 0 ] && find_members; do
    kill -s KILL $members
    rounds=$((rounds - 1))
    sleep 0.02
done
