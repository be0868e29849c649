"""The names of what we create. A VM's name says its cluster, node and launch, and ends in the attempt (one a zone)."""

import hashlib
import re

_PART_ENDINGS = (
    r"-disk",
    r"-data\d+",
    r"-nic\d*([-_]?[0-9a-f]+)?",  # Azure adds a suffix
    r"_(disk\d+|lun_\d+_\d+)_[0-9a-f]{32}",  # Azure makes an image's data disks unasked, and names them
)


def host_name(node: str, length: int = 63) -> str:
    return re.sub("[^A-Za-z0-9]", "-", node)[:length].strip("-") or "node"


def vm_name(cluster: str, launch: str, node: str, attempt: int) -> str:
    unique = _digest(f"{launch} {node}")[:16]
    return f"nodeops-{_digest(cluster)[:10]}-{host_name(node, 20).lower()}-{unique}-{attempt}"


def base_name_and_attempt(name: str) -> tuple[str, int]:
    base_name, _, attempt = name.lower().rpartition("-")
    return (base_name, int(attempt)) if attempt.isdecimal() else (name.lower(), 0)


def disk_name(vm: str) -> str:
    return f"{vm}-disk"


def data_disk_name(vm: str, position: int) -> str:
    return f"{vm}-data{position}"


def interface_name(vm: str, position: int) -> str:
    return f"{vm}-nic{position or ''}"


def owner_of(cluster: str, part: str) -> str | None:
    """The VM for which this cluster made a disk or network interface, or None if it did not.

    A VM's create cannot tag its parts, so they are known by their names.
    """
    vm = rf"nodeops-{_digest(cluster)[:10]}-[a-z0-9-]+-[0-9a-f]{{16}}-\d"
    match = re.fullmatch(f"({vm})({'|'.join(_PART_ENDINGS)})", part.lower())
    return match[1] if match else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
