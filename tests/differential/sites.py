"""Random Slurm configurations. Each option comes about as often as sites are likely to use it, or more."""

import random
from dataclasses import dataclass, field

# Slurm wants a device file for each GPU, and any will do.
DEVICE_FILES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random")
# What Slurm hands out, and at what percentage of sites.
LINEAR = "whole nodes"
UNITS = {
    "CR_Core_Memory": 58,
    "CR_CPU_Memory": 14,
    "CR_Core": 10,
    "CR_CPU": 7,
    "CR_Socket_Memory": 7,
    LINEAR: 4,
}


class Dice(random.Random):
    def chance(self, percent):
        return self.random() * 100 < percent

    def weighted(self, weights):
        return self.choices(list(weights), list(weights.values()))[0]


@dataclass
class NodeType:
    """The nodes of one pool."""

    name: str
    count: int
    price: float
    sockets: int
    cores_per_socket: int
    threads: int
    cpus: int
    memory: int
    gpus: int = 0
    gpu_type: str = ""
    gpus_are_bound: bool = False  # gres.conf ties them to the cores of the first socket
    shared_gres: str = ""  # "shard" or "mps"
    shares_per_gpu: int = 0
    other_gres: list[str] = field(default_factory=list)
    extras: list[str] = field(default_factory=list)

    @property
    def hostlist(self):
        return f"{self.name}[1-{self.count}]"

    @property
    def nodes(self):
        return [f"{self.name}{number}" for number in range(1, self.count + 1)]

    def node_line(self):
        gres = list(self.other_gres)
        if self.gpus:
            gres.append(":".join(filter(None, ["gpu", self.gpu_type, str(self.gpus)])))
        if self.shared_gres:
            gres.append(f"{self.shared_gres}:{self.gpus * self.shares_per_gpu}")
        words = [
            f"NodeName={self.hostlist} CPUs={self.cpus} Sockets={self.sockets}",
            f"CoresPerSocket={self.cores_per_socket} ThreadsPerCore={self.threads} RealMemory={self.memory}",
            f"Features={self.name},any",
            *self.extras,
        ]
        return " ".join([*words, f"Gres={','.join(gres)}"] if gres else words)

    def gres_lines(self):
        lines = []
        if self.gpus:
            line = f"NodeName={self.hostlist} Name=gpu File={','.join(DEVICE_FILES[: self.gpus])}"
            line += f" Type={self.gpu_type}" if self.gpu_type else ""
            line += f" Cores=0-{self.cores_per_socket - 1}" if self.gpus_are_bound else ""
            lines.append(line)
        if self.shared_gres:
            count = self.gpus * self.shares_per_gpu
            lines.append(f"NodeName={self.hostlist} Name={self.shared_gres} Count={count}")
        return lines


@dataclass
class Site:
    version: tuple[int, int]
    types: list[NodeType]
    conf: list[str]
    files: dict[str, str]
    side_partition: list[NodeType]  # the types in partition `side`; all are in `main`
    topology: str  # "tree", "block" or ""

    @property
    def nodes(self):
        return [name for node_type in self.types for name in node_type.nodes]

    def describe(self):
        lines = [node_type.node_line() for node_type in self.types] + self.conf
        return "\n".join(lines + [f"# {name}\n{text.strip()}" for name, text in self.files.items() if text])


def random_site(dice, version):
    unit = dice.weighted(UNITS)
    is_linear = unit == LINEAR
    types = [_node_type(dice, name, unit) for name in "abc"[: dice.choice([2, 3, 3])]]
    side = dice.sample(types, dice.randint(1, len(types) - 1))
    conf = [
        *_select_lines(dice, unit),
        "GresTypes=fpga,lustre" if is_linear else "GresTypes=gpu,shard,mps,fpga,lustre",
        "Licenses=solver:4",
        *_memory_lines(dice),
        f"PartitionName=main Nodes=ALL Default=YES {_partition_options(dice, percent=4)}",
        f"PartitionName=side Nodes={','.join(t.hostlist for t in side)} {_partition_options(dice, percent=12)}",
    ]
    if dice.chance(15):
        conf.append("AllowSpecResourcesUsage=YES")
    files = {"gres.conf": "".join(f"{line}\n" for t in types for line in t.gres_lines())}
    site = Site(version, types, conf, files, side, topology="")
    if not is_linear and dice.chance(35):
        _add_topology(dice, site)
    return site


def _node_type(dice, name, unit):
    sockets, cores, threads = dice.choice([1, 2]), dice.choice([2, 2, 4]), dice.choice([1, 2])
    # Some sites count only the cores of a hyper-threaded node as its CPUs.
    cpus = sockets * cores * (1 if dice.chance(12) else threads)
    memory = cpus * dice.choice([1000, 2000, 4000])
    price = round(cpus * dice.uniform(0.03, 0.06), 3)
    node_type = NodeType(name, dice.randint(2, 4), price, sockets, cores, threads, cpus, memory)
    if dice.chance(15):
        node_type.extras.append("MemSpecLimit=500")
    if dice.chance(10) and sockets * cores > 2 and not (sockets == 1 and unit.startswith("CR_Socket")):
        node_type.extras.append("CoreSpecCount=1")
    if dice.chance(30):
        node_type.extras.append("TmpDisk=5000")
    if dice.chance(20):
        node_type.other_gres.append("lustre:no_consume:1")
    if dice.chance(15):
        node_type.other_gres.append("fpga:2")
    if dice.chance(40) and unit != LINEAR:
        node_type.gpus = dice.choice([1, 2, 2, 4])
        node_type.price += node_type.gpus
        node_type.gpu_type = dice.choice(["", "a100", "t4"])
        node_type.gpus_are_bound = dice.chance(30)
        node_type.shared_gres = dice.weighted({"": 60, "shard": 33, "mps": 7})
        node_type.shares_per_gpu = 100 if node_type.shared_gres == "mps" else 4
    return node_type


def _select_lines(dice, unit):
    if unit == LINEAR:
        return ["SelectType=select/linear", "SelectTypeParameters=CR_Memory"]
    parameters = [unit]
    if dice.chance(12) and not unit.startswith("CR_CPU"):
        parameters.append("CR_ONE_TASK_PER_CORE")
    parameters += [
        name for name in ("CR_LLN", "CR_Pack_Nodes", "CR_CORE_DEFAULT_DIST_BLOCK") if dice.chance(8)
    ]
    return [f"SelectTypeParameters={','.join(parameters)}"]


def _memory_lines(dice):
    lines = [f"DefMemPerCPU={dice.choice([100, 500, 900])}"]
    if dice.chance(12):
        lines.append("MaxMemPerCPU=2000")
    return lines


def _partition_options(dice, percent):
    """Each line below is one setting, or several that exclude each other."""
    choices = [
        ["MaxNodes=2", "MaxNodes=3"],
        ["MinNodes=2"],
        ["MaxCPUsPerNode=2", "MaxCPUsPerNode=4"],
        [
            "OverSubscribe=EXCLUSIVE",
            "OverSubscribe=EXCLUSIVE",
            "OverSubscribe=FORCE:2",
            "OverSubscribe=YES:2",
        ],
        ["DefMemPerNode=1500", "DefMemPerCPU=1000", "DefMemPerGPU=1500"],
        ["MaxMemPerCPU=1000", "MaxMemPerNode=6000"],
        ["DefCpuPerGPU=2"],
        ["LLN=YES"],
        ["PriorityTier=2"],
        ["MaxTime=120"],
    ]
    return " ".join(dice.choice(options) for options in choices if dice.chance(percent))


def _add_topology(dice, site):
    nodes = site.nodes
    if site.version >= (24, 5) and dice.chance(25):
        site.topology = "block"
        pairs = [nodes[start : start + 2] for start in range(0, len(nodes) - 1, 2)]
        pairs[-1] = nodes[2 * len(pairs) - 2 :]
        lines = [f"BlockName=block{n} Nodes={','.join(pair)}" for n, pair in enumerate(pairs)]
        lines.append("BlockSizes=2")
    else:
        site.topology = "tree"
        cuts = [0, *sorted(dice.sample(range(1, len(nodes)), dice.choice([1, 2]))), len(nodes)]
        leaves = [nodes[cuts[n] : cuts[n + 1]] for n in range(len(cuts) - 1)]
        lines = [f"SwitchName=leaf{n} Nodes={','.join(leaf)}" for n, leaf in enumerate(leaves)]
        connected = dice.choice([0, 2, len(leaves)])
        if connected:
            lines.append(f"SwitchName=top Switches=leaf[0-{connected - 1}]")
        if dice.chance(12):
            site.conf.append("TopologyParam=TopoOptional")
    site.conf.append(f"TopologyPlugin=topology/{site.topology}")
    site.files["topology.conf"] = "\n".join(lines) + "\n"
