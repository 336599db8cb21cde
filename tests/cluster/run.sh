#!/usr/bin/env bash
# Start a real Slurm and a real Grid Engine, and run tests/test_cluster.py against them.
# This needs root on Debian, and installs both schedulers: use a disposable machine. The daemons
# live in namespaces of their own, see only loopback, and end with this script.
# Arguments go to pytest: -m 'not slow' leaves out the runs of preset tiny. Instead of testing,
# --time times the launchers, and --possible only says whether this machine will do.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."

installed() { hash slurmctld sge_qmaster 2>/dev/null; }
possible() {
  local status=0
  if ((EUID)) || ! command -v apt-get >/dev/null || ! unshare --net --uts --pid --fork --mount-proc true; then
    echo "The schedulers need root on Debian, with namespaces." >&2
    return 1
  fi
  installed && return
  /usr/sbin/policy-rc.d || status=$?
  ((status == 101)) && return
  echo "Installing would start daemons on the open network. Make /usr/sbin/policy-rc.d exit 101." >&2
  return 1
}

if [[ -z ${PYHARDMINE_TEST_CLUSTER:-} ]]; then
  possible
  [[ ${1:-} != --possible ]] || exit 0
  if ! installed; then
    printf 'gridengine-common shared/%s\n' 'gridenginemaster string localhost' \
      'gridenginecell string default' 'gridengineconfig boolean true' | debconf-set-selections
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
      iproute2 munge slurm-wlm gridengine-{master,exec,client} >/dev/null
  fi
  utils/setup.sh test
  . ./path.sh
  state=$(mktemp -d)
  trap 'rm -rf "$state"' EXIT
  chmod 755 "$state"
  pyhardmine prepare-demo --slice downloads "$state/demo" # while there is a network
  PYHARDMINE_TEST_CLUSTER=$state unshare --net --uts --pid --fork --kill-child --mount-proc \
    tests/cluster/run.sh "$@"
  exit
fi
state=$PYHARDMINE_TEST_CLUSTER
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # Slurm resolves no names while there is only 127.0.0.1

retry() {
  for _ in {1..60}; do
    "$@" &>/dev/null && return
    sleep 0.5
  done
  "$@"
}

start_slurm() {
  local home=$state/slurm
  export SLURM_CONF=$home/slurm.conf
  mkdir -p "$home"/{controller,node}
  mungekey --create --keyfile "$home/key"
  munged --key-file="$home/key" --socket="$home/munge" --pid-file="$home/munge.pid" \
    --log-file="$home/munge.log" --seed-file="$home/seed"
  printf '%s\n' ClusterName=pyhardmine 'SlurmctldHost=localhost(127.0.0.1)' SlurmUser=root \
    "AuthInfo=socket=$home/munge,cred_expire=10" "StateSaveLocation=$home/controller" \
    "SlurmdSpoolDir=$home/node" "SlurmdPidFile=$home/node.pid" \
    "SlurmctldPidFile=$home/controller.pid" "SlurmctldLogFile=$home/controller.log" \
    "SlurmdLogFile=$home/node.log" MailProg=/bin/true ProctrackType=proctrack/linuxproc \
    MpiDefault=none SelectType=select/cons_tres SelectTypeParameters=CR_CPU \
    SlurmdParameters=config_overrides SchedulerParameters=batch_sched_delay=0,sched_min_interval=0 \
    'NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000' \
    'PartitionName=all Nodes=localhost Default=YES State=UP' >"$SLURM_CONF"
  slurmctld -D &>/dev/null &
  slurmd -D &>/dev/null &
  retry bash -c 'sinfo | grep -q idle'
}

# edit NAME=VALUE...: change settings in the Grid Engine table on stdin.
edit() {
  local setting script=()
  for setting; do script+=(-e "s|^${setting%%=*} .*|${setting%%=*} ${setting#*=}|"); done
  sed "${script[@]}"
}

start_grid_engine() {
  export SGE_ROOT=$state/sge SGE_CELL=default
  local tools=/usr/lib/gridengine shared=/usr/share/gridengine spool=$SGE_ROOT/spool
  local admin=(runuser -u sgeadmin --)
  mkdir -p "$SGE_ROOT/default/common" "$spool"/{spooldb,execd,qmaster/job_scripts}
  ln -s /var/lib/gridengine/{bin,lib,util,utilbin} "$SGE_ROOT"
  echo localhost >"$SGE_ROOT/default/common/act_qmaster"
  sed "s|/var/spool/gridengine|$spool|" /var/lib/gridengine/default/common/bootstrap \
    >"$SGE_ROOT/default/common/bootstrap"
  # No login shells: a task cancelled in the middle of a profile can leave a lock, as pyenv's does.
  edit "execd_spool_dir=$spool/execd" mailer=/bin/true administrator_mail=none min_uid=0 min_gid=0 \
    login_shells=none <$shared/default-configuration >"$SGE_ROOT/global"
  chown -hR sgeadmin "$SGE_ROOT"
  "${admin[@]}" $tools/spoolinit berkeleydb libspoolb "$spool/spooldb" init
  "${admin[@]}" $tools/spooldefaults configuration "$SGE_ROOT/global"
  "${admin[@]}" $tools/spooldefaults complexes $shared/util/resources/centry
  "${admin[@]}" $tools/spooldefaults usersets $shared/util/resources/usersets
  "${admin[@]}" $tools/spooldefaults managers sgeadmin
  SGE_MASTER_PIDFILE=$SGE_ROOT/master.pid sge_qmaster
  retry qconf -as localhost
  qconf -ssconf | edit schedule_interval=0:0:1 flush_{submit,finish}_sec=1 >"$SGE_ROOT/scheduler"
  qconf -Msconf "$SGE_ROOT/scheduler"
  # Two resources stand for GPUs. One is counted for each slot, and the other for each job.
  { qconf -sc && printf '%s INT <= YES %s 0 0\n' 'gpu gpu' YES 'gpus gpus' JOB; } >"$SGE_ROOT/resources"
  qconf -Mc "$SGE_ROOT/resources"
  printf '%s\n' 'pe_name smp' 'slots 4' {,x}'user_lists NONE' {start,stop}'_proc_args NONE' \
    "allocation_rule \$pe_slots" 'control_slaves FALSE' 'job_is_first_task TRUE' \
    'urgency_slots min' 'accounting_summary FALSE' 'qsort_args NONE' >"$SGE_ROOT/smp"
  qconf -Ap "$SGE_ROOT/smp"
  qconf -sq | edit qname=all.q hostlist=localhost slots=4 load_thresholds=NONE pe_list=smp \
    complex_values=gpu=1,gpus=1 shell=/bin/bash >"$SGE_ROOT/queue"
  qconf -Aq "$SGE_ROOT/queue"
  SGE_EXECD_PIDFILE=$SGE_ROOT/exec.pid sge_execd
}

start_slurm
start_grid_engine >/dev/null
[[ ${1:-} != --time ]] || exec python tests/cluster/timings.py
tests/run.sh -n0 tests/test_cluster.py "$@" # one at a time, since they share the queues
