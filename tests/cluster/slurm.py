"""A real SLURM on the two hosts. Each claims 8 cores and 2 GPUs, whatever the machine has."""

import os
import stat
import subprocess
import time

from tests.cluster.hosts import ADDRESSES, call
from tests.launching import environment

_PATIENCE = 150
_CONFIGURATION = """\
ClusterName=test
SlurmctldHost=alpha
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
TmpFS={folder}/tmp-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/controller.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=alpha,beta CPUs=8 RealMemory=64000 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, folder, hosts):
        self._hosts, self._variables = hosts, {"SLURM_CONF": str(folder / "slurm.conf")}
        (folder / "slurm.conf").write_text(_CONFIGURATION.format(folder=folder))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        for number, harmless_device in enumerate((3, 5)):
            os.mknod(folder / f"gpu{number}", stat.S_IFCHR | 0o666, os.makedev(1, harmless_device))
        call("mungekey", "--create", f"--keyfile={folder}/munge.key")
        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "log-file": "log", "seed-file": "seed"}
        call("munged", "--force", *(f"--{option}={folder}/munge.{suffix}" for option, suffix in files.items()))
        self.call("slurmctld", "-c")
        for name in ADDRESSES:
            (folder / f"tmp-{name}").mkdir()  # or the hosts' PMIx servers would share their files
            call(*hosts.on(name), "slurmd", "-N", name, env=environment(**self._variables))
        self.wait_until(lambda: self.call("sinfo", "--noheader", "--format=%T %D").strip() == "idle 2")

    def call(self, *words, cwd=None, **variables):
        return call(*self._hosts.on("alpha"), *words, cwd=cwd, env=environment(**self._variables, **variables))

    def submit(self, *words, cwd, **variables):
        return self.call(*words, cwd=cwd, **variables).split()[-1]

    def field(self, job, name):
        """One for each task of an array."""
        return self.call("squeue", "--noheader", "--array", "--states=all", f"--jobs={job}", f"--Format={name}").split()

    def finish(self, job, folder, state="COMPLETED"):
        """Returns the job's logs."""
        try:
            self.wait_until(lambda: set(self.field(job, "State")) <= {"COMPLETED", "FAILED", "TIMEOUT", "CANCELLED"})
        finally:
            logs = "".join(file.read_text(errors="replace") for file in sorted(folder.glob("*.out")))
            print(logs)
        assert set(self.field(job, "State")) == {state}
        return logs

    def cancel_all(self):
        subprocess.run([*self._hosts.on("alpha"), "scancel", "--user=root"], env=environment(**self._variables))

    @staticmethod
    def wait_until(condition):
        deadline = time.monotonic() + _PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.2)
