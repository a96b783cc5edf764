# shellcheck shell=bash disable=SC2154
# One training job: sends it to the workers, and watches it. Sourced by tpu.sh.

stage() {
  "$root/launch/local.sh" --version >/dev/null
  NO_GCE_CHECK=${NO_GCE_CHECK:-true} JAX_PLATFORMS=cpu "$root/.venv/bin/python" \
    "$root/launch/tpu/stage.py" "$scratch" "gs://$bucket/labse-jax" "$name" "$@"
  job=$(cat "$scratch/id")
  workdir=$(cat "$scratch/workdir")
}

plan() {
  local arguments=() argument
  [ -z "$skip_plan" ] || return 0
  if [ "$(uname -sm)" != "Linux x86_64" ]; then
    say "Cannot check that the run fits: the TPU compiler needs Linux on x86-64."
    return
  fi
  while IFS= read -r -d '' argument; do arguments+=("$argument"); done <"$scratch/plan"
  "$root/launch/local.sh" plan --tpu "$tpu" "${arguments[@]}" || die "nothing was created"
}

upload() {
  [ -d "$scratch/data" ] || return 0
  say "Uploading the data"
  cloud storage cp --recursive --no-clobber "$scratch/data" "gs://$bucket/labse-jax/"
}

# gcloud says a few lines for each worker; they are shown only if something went wrong.
quietly() {
  [ -z "$dry_run" ] || { "$@" && return; }
  "$@" 2>"$scratch/said" || { cat "$scratch/said" >&2 && return 1; }
}

on_workers() { quietly run_on_workers "bash labse-jax/worker.sh$(printf ' %q' "$@")"; }

start_job() {
  say "Installing this checkout on the workers"
  quietly copy_to_workers "$scratch/job.tar.gz" "labse-jax-$job.tar.gz" || return 1
  quietly run_on_workers "mkdir -p labse-jax/$job && tar -xzf labse-jax-$job.tar.gz \
-C labse-jax/$job && bash labse-jax/$job/launch/tpu/worker.sh install $job ${addresses//;/ }" || return 1
  on_workers start "$job" || return 1
  [ -n "$dry_run" ] || say "Training into $workdir"
}

show_status() {
  look_at_ours
  echo "$name in $zone is $state${request:+, and its request is $request}"
  [ "$state" != READY ] || on_workers status
}

# Shows the workers' new log lines, and sets outcome: running, done, stopped, failed or interrupted.
observe() {
  outcome=running
  look || return 0
  if [ "$state" != READY ]; then
    is_coming || outcome=interrupted
    return 0
  fi
  on_workers news >"$scratch/news" || return 0
  grep -v '^worker [0-9]* is ' "$scratch/news" || true
  for outcome in stopped interrupted failed running 'done'; do
    grep -q "^worker [0-9]* is $outcome" "$scratch/news" && return 0
  done
  outcome=running
}

watch_job() {
  observe
  while [ "$outcome" = running ]; do
    sleep "$poll"
    observe
  done
  # A preemption can take one worker, and so crash the others, before the API tells of it.
  if [ "$outcome" = failed ]; then
    sleep $((3 * poll))
    observe
    [ "$outcome" != running ] || outcome=failed
  fi
}

run_to_the_end() {
  local resumed=0
  create_tpu
  while true; do
    outcome=interrupted
    if [ "$state" = READY ] || [ -n "$dry_run" ]; then
      if ! start_job; then
        look_at_ours
        [ "$state" != READY ] || die "the job could not be started"
      elif [ -n "$dry_run" ]; then
        outcome='done'
      else
        watch_job
      fi
    fi
    [ "$outcome" = interrupted ] && [ "$resumed" -lt "$retries" ] || break
    resumed=$((resumed + 1))
    say "$name was interrupted; resuming ($resumed of $retries)"
    sleep "$poll"
    look_at_ours
    [ "$state" != READY ] || on_workers abandon || true
    create_tpu || sleep $((10 * poll))
  done
  [ "$outcome" = stopped ] || [ -n "$keep" ] || delete_tpu
  case $outcome in
    done) [ -n "$dry_run" ] || echo "The model is in $workdir/model" ;;
    stopped) say "Training was stopped; the same command resumes it." ;;
    failed) die "training failed, as its log above shows, and is not retried" ;;
    interrupted) die "gave up after $retries retries; the same command resumes the run" ;;
  esac
}
