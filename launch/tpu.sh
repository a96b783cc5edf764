#!/usr/bin/env bash
# Trains on Cloud TPU. See docs/tpu.md.
#   launch/tpu.sh COMMAND --name NAME [OPTIONS] [-- TRAIN ARGS...]
#
# Commands
#   run       all of it: check, plan, upload, create, train, resume after a preemption, delete
#   create    create the TPU
#   start     upload the data, install this checkout and start training, detached
#   status    the state of the TPU and of each worker
#   logs      the end of each worker's log
#   stop      save a checkpoint and stop training; the TPU stays
#   delete    delete the TPU; the bucket keeps the run
#
# Options
#   --tpu TYPE       such as v5litepod-32 (run, create)
#   --bucket NAME    holds the data and the work directory (run, start)
#   --project ID     default: gcloud's core/project
#   --zone ZONE      default: gcloud's compute/zone
#   --spot           cheaper, and may be preempted
#   --queued         wait for capacity, as a queued resource
#   --retries N      how often run resumes after an interruption (default: 5)
#   --keep           run leaves the TPU in place at its end
#   --skip_plan      do not check first that the run fits
#   --dry_run        print the gcloud commands instead of running them
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# shellcheck source=launch/tpu/provision.sh
. "$root/launch/tpu/provision.sh"
# shellcheck source=launch/tpu/job.sh
. "$root/launch/tpu/job.sh"

say() { printf '%s\n' "$*" >&2; }
die() { say "tpu.sh: $*" && exit 1; }
usage() { sed -n '2,/^set /s/^# \{0,1\}//p' "${BASH_SOURCE[0]}"; }

need() {
  for option in "$@"; do [ -n "${!option}" ] || die "$command needs --$option"; done
}

command=${1:---help}
name='' tpu='' bucket='' project='' zone='' spot='' queued='' keep='' skip_plan='' dry_run=''
retries=5
poll=${LABSE_JAX_POLL_SECONDS:-30}
case $command in
  run | create | start | status | logs | stop | delete) shift ;;
  -h | --help) usage && exit ;;
  *) die "unknown command $command; see --help" ;;
esac
while [ $# -gt 0 ]; do
  case $1 in
    --) shift && break ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
    --name | --tpu | --bucket | --project | --zone | --retries)
      [ $# -gt 1 ] || die "$1 needs a value"
      printf -v "${1#--}" %s "$2" && shift 2
      ;;
    --spot | --queued | --keep | --skip_plan | --dry_run) printf -v "${1#--}" yes && shift ;;
    -h | --help) usage && exit ;;
    *) die "unknown option $1; the arguments of train go after --" ;;
  esac
done

need name
case $command in run) need tpu bucket ;; create) need tpu ;; start) need bucket ;; esac
[[ $name =~ ^[a-z]([a-z0-9-]{0,40}[a-z0-9])?$ ]] || die "--name takes a-z, 0-9 and inner dashes"
[[ $retries =~ ^[0-9]+$ ]] || die "--retries takes a whole number"
command -v gcloud >/dev/null || die "gcloud is not installed; see docs/tpu.md"
project=${project:-$(gcloud config get core/project 2>/dev/null)}
zone=${zone:-$(gcloud config get compute/zone 2>/dev/null)}
need project zone
bucket=${bucket#gs://} && bucket=${bucket%/}
tpu=${tpu/v5e-/v5litepod-}

scratch=$(mktemp -d)
contacted=''
trap 'rm -rf "$scratch"; [ -z "$contacted" ] || report_billing' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM

case $command in
  run) stage "$@"; check_account; plan; upload; run_to_the_end ;;
  create) check_account; create_tpu ;;
  start) stage "$@"; check_account; require_ready; upload; start_job ;;
  status) show_status ;;
  logs | stop) require_ready; on_workers "$command" ;;
  delete) delete_tpu ;;
esac
