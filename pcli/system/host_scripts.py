"""The scripts that run on another host. Each is one block of POSIX `sh`, so half of one does nothing.

An attempt has a private folder there, with two named pipes. `events` is read by its watcher, who alone
decides whether the command ended or was stopped. `alive` is held open by the watcher and by all that the
command starts, so whoever reads it waits until they are gone.
"""

import math
import os
import posixpath
from collections.abc import Mapping, Sequence
from shlex import join, quote

from msgspec import Struct

from pcli.system.ssh import YES

# What the command's script reads once it is ready. A beat is one byte, so that no other event can split it.
GO, BEAT, STOP = b"go\n", b"\n", b"stop\n"
STOPPED = "stopped "  # before an exit code

# Only Linux shows which processes have left the process group. Elsewhere `marked` finds none.
_SHARED = r"""
folder=${TMPDIR:-/tmp}/pc-$id
marked() { grep -l "PC_ATTEMPT_ID=$id" /proc/[0-9]*/environ | cut -d / -f 3; }
"""

# Events: a beat, a `tick` each second, the command's exit code, `stop`, and `gone` when nobody listens.
# The log goes to standard output, and the mark ends it. On standard error the mark first means "ready", and
# then stands before and after each of the exit code, the outputs and the warnings.
_COMMAND = r"""
report() {
    exec 9>&-
    {
        printf %s "$mark$1$mark"; cat "$folder/outputs"
        printf %s "$mark"; cat "$folder/warnings"
        printf %s "$mark"
    } >&5
    printf %s "$mark"
}
watch() {
    trap '' TERM PIPE
    silent=0 event= code= is_reported=
    while [ -z "$event" ] || [ "$event" = tick ]; do
        read -r event
        case $event in
            '') silent=0 ;;
            tick) silent=$((silent + 1)); [ $silent -le $timeout ] || event=gone ;;
            [0-9]*) report "$event"; rm -rf "$folder"; return ;;
        esac
    done
    why=$event
    strays=$(for pid in $(marked); do grep -q " $$ $$ " /proc/$pid/stat || echo $pid; done)
    kill -s TERM -- -$$ $strays
    while [ $grace -ge 0 ] && read -r event; do
        case $event in
            tick) grace=$((grace - 1)) ;;
            gone) why=gone ;;
            [0-9]*) code=$event ;;
        esac
        [ -n "$code" ] && [ -z "$(marked)" ] || continue
        [ "$why" = gone ] && rm -rf "$folder" && break
        [ -n "$is_reported" ] || report "stopped $code" &
        is_reported=yes
    done
    kill -s KILL -- $(marked) -$$
}
main() {
    mkdir -m 700 "$folder" && mkfifo "$folder/events" "$folder/alive" || exit
    exec 5>&2 6<>"$folder/events" 7<&0 8>"$folder/events" 9<>"$folder/alive" 2>/dev/null
    trap : TERM
    watch <&6 & watcher=$!
    exec 6<&-
    (trap '' TERM; while sleep 1 && echo tick; do :; done) >&8 5>&- 9>&- &
    printf %s "$mark" >&5
    exec 5>&-
    read -r go <&7 && {
        (trap '' TERM; exec <&7 >&8 9>&-; cat; echo gone) &
        (step) </dev/null 2>&1 7<&- 8>&-
    }
    echo $? >&8
    exec 9>&-
    wait $watcher
}
trap : TERM
# The second `cat` spares a command that is cleaning up from a SIGPIPE, once the connection is lost.
main | (trap '' TERM; exec 2>/dev/null; cat; cat >/dev/null)
"""

# The timer is for a command whose watcher has been killed.
_END = rf"""
exec 2>/dev/null
(sleep $((grace + 2)); kill -s KILL $(marked)) >/dev/null &
if [ -p "$folder/alive" ]; then
    echo gone 1<>"$folder/events"
    exec 8<>"$folder/alive" 7<"$folder/alive" 8>&-
    read -r nothing <&7
fi
while pids=$(marked); [ -n "$pids" ]; do kill -s KILL $pids; sleep 1; done
rm -rf "$folder"
echo {YES}
trap '' TERM
kill -s TERM -- -$$
"""

_TRIAL = f"""
for program in cat cut grep mkdir mkfifo rm sleep; do
    command -v $program >/dev/null || {{ echo "it lacks the program $program" >&2; exit 1; }}
done
mkdir -m 700 "$folder" || exit
mkfifo "$folder/alive" && echo {YES}
rm -rf "$folder"
"""


class Command(Struct, frozen=True):
    id: str  # its PC_ATTEMPT_ID on the host
    argv: Sequence[str]
    variables: Mapping[str, str]
    dir: str  # from the account's home
    kill_after: float


def command_script(command: Command, timeout: float, mark: str) -> str:
    """It ends the command at `STOP`, at the end of its input, and after `timeout` seconds with no `BEAT`."""
    exports = "".join(f"export {name}={quote(value)}\n" for name, value in command.variables.items())
    step = f"""step() {{
        export PC_ATTEMPT_ID="$id" PC_OUTPUT="$folder/outputs" PC_WARNINGS="$folder/warnings"
        {exports}exec {join(command.argv)}
    }}"""
    values = {"grace": math.ceil(command.kill_after), "timeout": math.ceil(timeout), "mark": mark}
    return _block(command.id, values, _entering(command.dir), step, _COMMAND)


def end_script(command_id: str, kill_after: float) -> str:
    """Ends that command if it still runs, and says yes once nothing of it is left."""
    return _block(command_id, {"grace": math.ceil(kill_after)}, _END)


def trial_script() -> str:
    """Says yes if the host has all that a command needs."""
    return _block(os.urandom(12).hex(), {}, _TRIAL)


def _entering(folder: str) -> str:
    refusal = quote(f"the folder {folder} cannot be entered")
    return (
        f"cd {quote(posixpath.join('.', folder))} 2>/dev/null || {{ printf '%s\\n' {refusal} >&2; exit 1; }}"
    )


def _block(command_id: str, values: Mapping[str, object], *parts: str) -> str:
    settings = (f"{name}={quote(str(value))}" for name, value in {"id": command_id, **values}.items())
    return "\n".join(["{", *settings, _SHARED, *parts, "exit", "}", ""])
