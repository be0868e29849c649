"""Run by test_network.py in namespaces of its own: runs a job and prints where Slurm listened."""

import json
import sys

import psutil

from nodeops.sandbox import PrivateSlurm

with PrivateSlurm() as slurm:
    slurm.power.on("n1")
    job = slurm.submit(sys.argv[1])
    slurm.wait(lambda: slurm.job_state(job) == "COMPLETED")
    addresses = {
        connection.laddr.ip
        for pid in (slurm.pid(), slurm.pid("n1"))
        for connection in psutil.Process(pid).net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    json.dump({"listening": sorted(addresses), "loopback_only": slurm.network.loopback_only}, sys.stdout)
