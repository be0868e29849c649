"""Random reservations and jobs for a site, with the options that nodeops models and those that it does not."""

import getpass
from dataclasses import dataclass


@dataclass
class Reservation:
    name: str
    settings: list[str]
    is_active: bool = True


def random_reservations(dice, site):
    if not dice.chance(22):
        return []
    nodes = dice.sample(site.nodes, dice.randint(1, min(3, len(site.nodes) - 1)))
    common = ["Duration=600", f"Users={getpass.getuser()}"]
    now = [*common, "StartTime=now"]
    named = f"Nodes={','.join(nodes)}"
    kind = dice.weighted(
        {"plain": 25, "magnetic": 20, "flex": 10, "licences": 15, "cores": 10, "later": 15, "two": 5}
    )
    if kind == "later":
        return [Reservation("r1", [*common, "StartTime=now+60minutes", named], is_active=False)]
    if kind == "two":
        other = dice.choice([name for name in site.nodes if name not in nodes])
        return [Reservation("r1", [*now, named]), Reservation("r2", [*now, f"Nodes={other}"])]
    settings = {
        "plain": [named],
        "magnetic": [named, "Flags=MAGNETIC"],
        "flex": [named, "Flags=FLEX"],
        "licences": ["Licenses=solver:3", "Flags=LICENSE_ONLY"],
        "cores": [f"Nodes={nodes[0]}", "CoreCnt=1"],
    }
    return [Reservation("r1", [*now, *settings[kind]])]


def random_job(dice, site, reservations):
    """Options for sbatch. Sizes are drawn with one type of node in mind, as a user would."""
    if dice.chance(2):
        return [*_component(dice, site, []), ":", *_component(dice, site, [])]
    options = _component(dice, site, reservations)
    if dice.chance(6):
        options.append(f"--array=1-{dice.randint(2, 4)}")
    return options


def _component(dice, site, reservations):
    target = dice.choice(site.types)
    options = _size(dice, site, target)
    options += _processors(dice, site, target, options)
    options += _devices(dice, site, target, options)
    options += _memory(dice, target, options)
    options += _placement(dice, site, target)
    active = [reservation.name for reservation in reservations if reservation.is_active]
    if active and dice.chance(55):
        options.append(f"--reservation={','.join(active)}")
    if dice.chance(30 if reservations else 4):
        options.append(f"--licenses=solver:{dice.randint(1, 2)}")
    if dice.chance(50):
        options.append(f"--time={dice.choice([10, 100])}")
    return options


def _size(dice, site, target):
    nodes = dice.randint(2, 3)
    each = dice.randint(1, max(target.cpus // 2, 2))
    tasks = dice.randint(2, target.cpus * 2)
    cpus = dice.choice([2, 2, 3, 4])
    forms = {
        "": 14,
        f"-c{dice.randint(2, target.cpus)}": 16,
        f"-n{tasks}": 16,
        f"-n{max(tasks // cpus, 2)} -c{cpus}": 10,
        f"-N1 -n{dice.randint(2, target.cpus)}": 7,
        f"-N{nodes}": 10,
        f"-N{nodes} -n{max(tasks, nodes)}": 7,
        f"-N{nodes} --ntasks-per-node={each}": 8,
        f"-N{nodes} --ntasks-per-node={max(each // 2, 1)} -c2": 4,
        f"-n{each * nodes - dice.randint(0, 1)} --ntasks-per-node={each}": 4,
        f"-N1-{nodes} -n{tasks}": 2,
        f"-N{nodes - 1}-{nodes + 1}": 1.5,
        f"-N1 -n{tasks} --overcommit": 0.5,
    }
    if site.version >= (23, 2):
        forms[f"-N1,3 -n{tasks}"] = 0.3
    return dice.weighted(forms).split()


def _processors(dice, site, target, options):
    layouts = {
        "": 76,
        "--ntasks-per-core=1": 5,
        "--ntasks-per-core=2": 1,
        "--hint=nomultithread": 4,
        "--hint=compute_bound": 0.5,
        "--hint=memory_bound": 0.5,
        f"--threads-per-core={dice.randint(1, target.threads)}": 4,
        f"--ntasks-per-socket={dice.randint(1, 2)}": 3,
        f"--sockets-per-node={target.sockets}": 1.5,
        f"--cores-per-socket={target.cores_per_socket}": 1.5,
        f"--extra-node-info={target.sockets}:{target.cores_per_socket}": 1,
        f"--mincpus={dice.randint(2, target.cpus)}": 2,
    }
    sharing = {
        "": 86,
        "--exclusive": 9,
        "--exclusive=user": 1.5,
        "--oversubscribe": 2,
        "--core-spec=1": 1,
        "--core-spec=0": 0.3,
        "--thread-spec=1": 0.5,
    }
    return [*dice.weighted(layouts).split(), *dice.weighted(sharing).split()]


def _devices(dice, site, target, options):
    if target.other_gres and dice.chance(40):
        return [f"--gres={dice.choice(target.other_gres).partition(':')[0]}:1"]
    if not target.gpus or dice.chance(25):
        return []
    if target.shared_gres and dice.chance(45):
        count = dice.randint(1, 4) * target.shares_per_gpu // 4
        return [f"--gres={target.shared_gres}:{count}"]
    model = f"{target.gpu_type}:" if target.gpu_type and dice.chance(40) else ""
    count = dice.randint(1, target.gpus)
    forms = {
        f"--gres=gpu:{model}{count}": 40,
        f"--gpus-per-node={model}{count}": 15,
        f"--gpus={model}{dice.randint(1, target.gpus * 2)}": 20,
        f"--gpus-per-task={model}1": 18,
        f"--gpus-per-socket={model}1 --sockets-per-node={target.sockets}": 2,
        f"--gpus={count} --ntasks-per-gpu=2": 3,
        "--ntasks-per-gpu=2": 2,
    }
    devices = dice.weighted(forms).split()
    if dice.chance(20) and not any(option.startswith("-c") for option in options):
        devices.append(f"--cpus-per-gpu={dice.choice([1, 2, 4])}")
    if dice.chance(10):
        devices.append(f"--mem-per-gpu={target.memory // target.gpus // dice.choice([1, 2])}")
    if dice.chance(6):
        devices.append(f"--gres-flags={dice.choice(['enforce-binding', 'disable-binding'])}")
    return devices


def _memory(dice, target, options):
    if any(option.startswith("--mem") for option in options):
        return []
    forms = {
        "": 55,
        f"--mem={dice.randint(1, target.memory // 500) * 500}": 24,
        f"--mem-per-cpu={dice.choice([250, 1000, 1500, 2000, 3000])}": 18,
        "--mem=0": 3,
    }
    return dice.weighted(forms).split()


def _placement(dice, site, target):
    other = dice.choice([node_type for node_type in site.types if node_type is not target])
    options = []
    if target in site.side_partition and dice.chance(40):
        options.append(dice.weighted({"--partition=side": 80, "--partition=side,main": 20}))
    nodes = {
        "": 72,
        f"--constraint={target.name}": 12,
        f"--constraint={target.name}|{other.name}": 2,
        f"--constraint=[{target.name}|{other.name}]": 1.5,
        f"--constraint=[{target.name}*1&{other.name}*1]": 1,
        f"--constraint=any --batch={target.name}": 0.3,
        f"--prefer={target.name}": 2,
        f"--nodelist={dice.choice(target.nodes)}": 3,
        f"--exclude={','.join(dice.sample(site.nodes, 2))}": 4,
        "--tmp=1000": 2,
    }
    options += dice.weighted(nodes).split()
    spreading = {
        "": 95,
        "--contiguous": 1,
        "--spread-job": 1,
        "--use-min-nodes": 1,
        "--distribution=cyclic": 2,
    }
    if site.topology == "tree":
        spreading["--switches=1"] = 5
    if site.topology == "block":
        spreading |= {"--segment=1": 3, "--segment=2": 3, "--exclusive=topo": 2}
    return options + dice.weighted(spreading).split()
