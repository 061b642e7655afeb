"""A real one-node SLURM with pretend A100s. It listens on loopback, from a scratch folder."""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")
ACCOUNTING_PROGRAMS = ("slurmdbd", "mariadbd", "mariadb-install-db")

# A requeued job waits for cred_expire, and one that gets TERM has KillWait seconds to save.
SLURM_CONF = """\
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket={top}/munge.sock,cred_expire=10
StateSaveLocation={top}/state
SlurmdSpoolDir={top}/spool
SlurmctldPidFile={top}/slurmctld.pid
SlurmdPidFile={top}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1000
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=2
KillWait=15
MessageTimeout=60
JobRequeue=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName={host} NodeAddr={address} CPUs=64 RealMemory=600000 Gres=gpu:a100:4 Features=a100
PartitionName=gpu Nodes={host} Default=YES MaxTime=1-00:00:00 PriorityTier=1
PartitionName=graced Nodes={host} MaxTime=1-00:00:00 PriorityTier=1 GraceTime=8
PartitionName=urgent Nodes={host} MaxTime=10 PriorityTier=10
PartitionName=closed Nodes={host} MaxTime=1-00:00:00 PriorityTier=1 State=DOWN
"""
# The other kind of site: it keeps accounts, forgets jobs at once, and warns before it pre-empts.
ACCOUNTING_CONF = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost={address}
AccountingStoragePort={ports[2]}
AccountingStoragePass={top}/munge.sock
AccountingStorageEnforce=limits
MinJobAge=2
SlurmctldParameters=preempt_send_user_signal
"""
SLURMDBD_CONF = """\
AuthType=auth/munge
AuthInfo=socket={top}/munge.sock
DbdHost={host}
DbdAddr={address}
DbdPort={ports[2]}
CommunicationParameters=NoInAddrAny
SlurmUser={user}
PidFile={top}/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
"""


def lacking(programs):
    return [name for name in programs if not shutil.which(name, path=PATH)]


def wait_until(condition, seconds=600):
    """The limit only ends a test that hangs, so it allows for a very busy machine."""
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain"
        time.sleep(0.5)
    return answer


class Cluster:
    def __init__(self, top):
        self.top, self.conf = top, top / "slurm.conf"
        ours = {"SLURM_CONF": str(self.conf), "MYSQL_UNIX_PORT": f"{top}/db.sock", "PATH": PATH}
        foreign = ("SLURM", "SBATCH_", "SQUEUE_", "SINFO_", "SCANCEL_", "SRUN_", "SACCT")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(foreign)} | ours

    def __call__(self, *command, check=True):
        ended = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=300)
        assert not (check and ended.returncode), ended.stderr
        return ended.stdout.strip()

    def jobs(self, columns="%i"):
        """A line for each that has not ended."""
        return self("squeue", "-h", "--all", "--sort=i", "-o", columns).splitlines()

    def field(self, job, name):
        words = self("scontrol", "show", "job", job).split()
        return next(word.partition("=")[2] for word in words if word.startswith(f"{name}="))

    def drain(self):
        wait_until(lambda: not self.jobs())

    def clear(self):
        if jobs := self.jobs():
            self("scancel", "--quiet", *reversed(jobs))
        self.drain()

    @contextmanager
    def daemon(self, *command):
        with (self.top / f"{command[0]}.log").open("w") as log:
            process = subprocess.Popen(
                command, env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            yield
        except AssertionError as error:
            error.add_note(Path(log.name).read_text()[-1500:])
            raise
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()
            process.wait()


@contextmanager
def running(accounting=False):
    with ExitStack() as stack:
        # A short path, since that of a socket may have only 107 bytes.
        top = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm", dir="/tmp")))
        cluster = Cluster(top)
        _configure(cluster, accounting)
        files = [f"--{name}-file={top}/munge.{name}" for name in ("key", "seed", "pid")]
        munged = ("munged", "--foreground", "--force", f"--socket={top}/munge.sock", *files)
        stack.enter_context(cluster.daemon(*munged))
        wait_until((top / "munge.sock").exists, 120)
        if accounting:
            _start_accounting(cluster, stack)
        stack.enter_context(cluster.daemon("slurmctld", "-D"))
        stack.enter_context(cluster.daemon("slurmd", "-D"))
        wait_until(
            lambda: cluster("sinfo", "-h", "-p", "gpu", "-o", "%T", check=False) == "idle", 120
        )
        stack.callback(cluster.clear)
        yield cluster


def _configure(cluster, accounting):
    top, host = cluster.top, socket.gethostname().split(".")[0]
    address = socket.gethostbyname(socket.gethostname())
    assert ipaddress.ip_address(address).is_loopback, (
        f"SLURM would listen on {address}, this host's name. Give the tests a name of their own:\n"
        "unshare --uts --map-root-user sh -c 'hostname localhost && make test-slurm'"
    )
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((address, 0))) for _ in range(3)]
        ports = [one.getsockname()[1] for one in sockets]
    values = {"top": top, "host": host, "address": address, "ports": ports}
    values["user"] = getpass.getuser()
    cluster.conf.write_text((SLURM_CONF + ACCOUNTING_CONF * accounting).format(**values))
    for number in range(4):  # only with device files does SLURM set CUDA_VISIBLE_DEVICES
        (top / f"gpu{number}").symlink_to(os.devnull)
    (top / "gres.conf").write_text(f"Name=gpu Type=a100 File={top}/gpu[0-3]\n")
    for name in ("state", "spool"):
        (top / name).mkdir()
    private = {
        "munge.key": os.urandom(64),
        "slurmdbd.conf": SLURMDBD_CONF.format(**values).encode(),
    }
    for name, content in private.items():
        (top / name).touch(0o600)
        (top / name).write_bytes(content)


def _start_accounting(cluster, stack):
    top, user = cluster.top, getpass.getuser()
    database = ("--no-defaults", f"--datadir={top}/db", f"--user={user}")
    cluster("mariadb-install-db", *database, "--auth-root-authentication-method=normal")
    local = ("--skip-networking", f"--socket={top}/db.sock", f"--pid-file={top}/db.pid")
    stack.enter_context(cluster.daemon("mariadbd", *database, *local))
    wait_until((top / "db.sock").exists, 120)
    stack.enter_context(cluster.daemon("slurmdbd", "-D"))
    wait_until(
        lambda: "Name" in cluster("sacctmgr", "-i", "add", "cluster", "test", check=False), 120
    )
