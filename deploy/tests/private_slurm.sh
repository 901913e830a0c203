#!/usr/bin/env bash
# Runs a Slurm cluster of five nodes out of DIRECTORY, says "ready", and ends when stdin does.
# It must be the first process in new namespaces, as conftest.py starts it. So the cluster has
# only loopback, the machine's /etc and /run stay as they are, and no process is left behind.
set -euo pipefail
((BASHPID == 1)) || { echo "$0 needs namespaces of its own" >&2 && exit 2; }
home=$1
nodes=(1 2 3 4 5)

mkdir -p "$home"/etc/slurm "$home/state"
{
    echo "127.0.0.1 localhost login"
    for node in "${nodes[@]}"; do echo "127.0.0.1$node n$node"; done
} >"$home/etc/hosts"
cat >"$home/etc/slurm/slurm.conf" <<CONF
ClusterName=private
SlurmctldHost=login
SlurmUser=root
StateSaveLocation=$home/state
SlurmctldPidFile=/run/slurmctld.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdPidFile=/run/slurmd-%n.pid
SlurmdLogFile=$home/slurmd-%n.log
SlurmdSpoolDir=$home/spool-%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
# Steps compete for cores and memory, as on most real clusters.
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
GresTypes=gpu
NodeName=n[1-5] Port=[17001-17005] CPUs=4 RealMemory=16000 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
CONF
echo "Name=gpu File=/dev/zero,/dev/full" >"$home/etc/slurm/gres.conf" # any devices will do
mount -t overlay overlay -o "lowerdir=$home/etc:/etc" /etc
mount -t tmpfs -o mode=755 tmpfs /run
hostname login
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo finds no IPv4 address

mkdir /run/munge
mungekey --keyfile=/run/munge/key
munged --key-file=/run/munge/key --log-file=/run/munge/log --seed-file=/run/munge/seed
slurmctld
for node in "${nodes[@]}"; do
    # shellcheck disable=SC2016 # the inner shell expands it
    unshare --uts sh -c 'hostname "$1" && slurmd -N "$1"' sh "n$node"
done

until [[ $(sinfo --noheader --states=idle --format='%D %t') == "${#nodes[@]} idle" ]]; do
    ((SECONDS < 60)) || { tail "$home"/*.log >&2 && exit 1; }
    sleep 0.1
done
echo ready
read -r || true
