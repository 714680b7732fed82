# A task that leaves marks of what it really did: `bash task.sh MARKS TENTHS_OF_A_SECOND`.
marks=$1
mark() { echo "$$ $RMBUS_APP $RMBUS_TASK $RMBUS_ATTEMPT $RMBUS_NODE $EPOCHREALTIME $1" >>"$marks"; }

mark running
# A daemon, which must not outlive the task. Its name is the file's, so that it can be found.
(exec setsid bash -c 'exec -a "$0" sleep 3600' "$marks") &
# A task that is killed can't say so. Its last mark shows until when it ran.
for ((tenths = 0; tenths < $2; tenths += 2)); do
    sleep 0.2
    mark running
done
code=$((RMBUS_TASK == 2 && RMBUS_ATTEMPT == 1))
mark $code
exit $code
