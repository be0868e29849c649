#!/bin/bash
# Runs OAR 2 until stdin closes. $1: a world-readable folder with etc/oar.conf.
# $2...: folders to show under /run/shown/1, 2, ..., since the user oar may have no way to them.
set -eu
[ $$ = 1 ] || { echo "run this only as the first process of new namespaces" >&2 && exit 1; }
work=$1
shift
cd "$work"
ip link set lo up
for folder in /run /var/log /dev/shm; do mount -t tmpfs -o mode=1777 tmpfs $folder; done
mkdir -m 755 /run/sshd
count=0
for folder; do
    count=$((count + 1))
    mkdir -p /run/shown/$count
    mount --bind -o ro "$folder" /run/shown/$count
done

# OAR takes no job from root.
{ cat /etc/passwd && echo "submitter:x:61000:65534::$work/jobs:/bin/bash"; } >passwd
echo "127.0.0.1 localhost $(uname -n) n1 n2 n3" >hosts
mount --bind passwd /etc/passwd
mount --bind hosts /etc/hosts
cp /etc/oar/scheduler_quotas.conf etc
mount --bind etc /etc/oar
install -d -o submitter jobs

mkdir -p home/.ssh
find /var/lib/oar -maxdepth 1 -name '.bash*' -exec cp {} home \;
ssh-keygen -q -t ed25519 -N '' -f home/.ssh/id_ed25519
ssh-keygen -q -t ed25519 -N '' -f host_key
echo "environment=\"OAR_KEY=1\" $(cat home/.ssh/id_ed25519.pub)" >home/.ssh/authorized_keys
printf 'StrictHostKeyChecking no\nLogLevel ERROR\n' >home/.ssh/config
chown -R oar:oar home
mount --bind home /var/lib/oar
/usr/sbin/sshd -f /dev/null -h "$work/host_key" -E "$work/sshd.log" \
    -o ListenAddress=127.0.0.1:6667 -o AllowUsers=oar -o PermitUserEnvironment=yes -o PasswordAuthentication=no

postgres=$(find /usr/lib/postgresql -name initdb -printf '%h\n' | sort -V | tail -1)
install -d -o postgres /run/pg
runuser -u postgres -- "$postgres/initdb" -N -A trust -D /run/pg >/dev/null
runuser -u postgres -- "$postgres/pg_ctl" -s -w -D /run/pg -l /run/pg/log -o "-h 127.0.0.1 -k /run/pg -F" start
ln -s "$postgres/psql" /run/psql
sql() { /run/psql -q -h 127.0.0.1 "$@" >/dev/null; }
sql -U postgres -c "create user oar" -c "create user oar_ro" -c "create database oar owner oar"
for file in pg_structure default_data pg_default_admission_rules; do
    sql -U oar -f /usr/lib/oar/database/$file.sql
done
sql -U oar -c "grant select on all tables in schema public to oar_ro"

install -o oar /dev/null oar.log
/usr/sbin/Almighty </dev/null &
for _core in 1 2; do
    /usr/sbin/oarnodesetting -a -h n1 -h n2 -h n3 -s Absent -p available_upto=2147483646
done
touch ready
while read -r _; do :; done
