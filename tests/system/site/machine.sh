#!/bin/sh
# machine.sh FOLDER BRIDGE SLURMD ARGUMENTS... -N NODE
# Runs a munged and a configless slurmd on a host of their own, whose address is in FOLDER/addresses/NODE.
# The host goes with its last process.
set -eu
if [ "$1" != --inside ]; then
    exec unshare --net --uts --mount "$0" --inside "/proc/$PPID/ns/net" "$@"
fi
outside=$2 folder=$3 bridge=$4
shift 4
for node; do :; done
address=$(cat "$folder/addresses/$node")

hostname "$node"
ip link set lo up
port=veth$$
ip link add eth0 type veth peer name "$port" netns "$outside"
nsenter --net="$outside" ip link set "$port" master "$bridge" up
ip address add "$address/16" dev eth0
# An earlier machine may have had this address, so the neighbours are told of its new owner.
echo 1 >/proc/sys/net/ipv4/conf/eth0/arp_notify
ip link set eth0 up

# A new machine has nothing left from the node's last one.
rm -rf "$folder/spool/$node" "$folder/slurmd-$node.pid"
mount -t tmpfs run /run
mkdir /run/munge
munged --force --origin="$address" --key-file="$folder/munge.key" --seed-file=/run/munge/seed --log-file=/run/munge/log
unset SLURM_CONF
exec "$@" --conf-server head
