# shellcheck shell=sh disable=SC2154,SC2016
# Runs one command, and ends all that it starts: when it exits, when this shell's input ends, or when
# the heartbeats on that input stop. Set above: folder, refuge, pty, frame, and the functions
# settings and in_use.

report() { printf 'petasos-said %s %s %s\0' "$1" "$2" "$3" >&2; }

if ! cd "$folder" 2>/dev/null; then
    printf 'Nothing was run: there is no folder %s\n' "$folder"
    mkdir -p "$refuge"
    report 1 no "$refuge"
    exit
fi
PETASOS_SHELL=$(command -v bash || command -v sh)
start='exec "$PETASOS_SHELL" -c "$PETASOS_FRAME" "${PETASOS_SHELL##*/}" "$PETASOS_RUN/cwd"'
if [ "$pty" = false ]; then
    set -- sh -c "$start"
elif script -V 2>/dev/null | grep -q util-linux; then
    set -- env SHELL=/bin/sh script -qec "stty rows 40 cols 200; $start" /dev/null
else
    echo 'Nothing was run: pty needs the program `script` of util-linux on this machine'
    report 1 no ''
    exit
fi
run=$(mktemp -d) && mkfifo "$run/input" && true >"$run/turn0" || exit

# Its process group, and on Linux whatever left the group and kept its environment.
signal() {
    missed=1 group=$(cat "$run/group")
    for target in ${group:+"-$group"} $(grep -lsF "PETASOS_RUN=$run" /proc/[0-9]*/environ | cut -d/ -f3); do
        kill "-$1" "$target" && missed=0
    done
    return "$missed"
} 2>/dev/null

end_tree() {
    signal TERM || return
    sleep 0.5 2>/dev/null || sleep 1
    signal KILL && signal KILL
    return 0
}

# Each line is d and data, e for the end of data, or empty. Writers wait for their turn in the
# background, so a command that does not read cannot keep this loop from seeing the end.
exec 4<&0
(
    exec 3>"$run/input"
    turn=0
    while IFS= read -r line; do
        true >"$run/beat"
        in_use
        case $line in
        d*)
            (
                while [ -d "$run" ] && [ ! -e "$run/turn$turn" ]; do sleep 1; done
                printf %b "${line#d}" >&3
                true >"$run/turn$((turn + 1))"
            ) &
            turn=$((turn + 1))
            ;;
        e) exec 3>&- ;;
        esac
    done
    end_tree
) <&4 >/dev/null 2>&1 &
reader=$!
exec 4<&- </dev/null

(
    trap 'kill $!; exit' TERM
    while sleep 45 & wait $! && rm "$run/beat"; do :; done
    end_tree
) >/dev/null 2>&1 &
watchdog=$!

detach=setsid
command -v setsid >/dev/null || { detach=; set -m; }
(
    settings
    export PETASOS_SHELL PETASOS_RUN="$run" PETASOS_FRAME="$frame"
    exec $detach sh -c 'echo $$ >"$PETASOS_RUN/group"; exec "$@" <"$PETASOS_RUN/input"' sh "$@" 2>&1
)
code=$? left=no
if signal 0; then
    # For a pipeline's last part to finish writing.
    sleep 0.1 2>/dev/null
    end_tree && left=yes
fi
kill "$reader" "$watchdog" 2>/dev/null
last=$(cat "$run/cwd" 2>/dev/null)
rm -rf "$run"
report "$code" "$left" "$last"
