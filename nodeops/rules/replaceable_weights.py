"""Which node weights nodeops may overwrite. Any other weight is an administrator's."""

from collections.abc import Mapping

from nodeops.settings import Settings

_SLURMS_DEFAULT = 1


def replaceable_weights(set_by_us: tuple[int, ...], new: int) -> set[int]:
    return {_SLURMS_DEFAULT, *set_by_us} - {new}


def weights_to_replace(settings: Settings, pool: str, set_by_us: Mapping[str, tuple[int, ...]]) -> set[int]:
    """A node of the pool that has one of these is to get the pool's."""
    if not settings.policy.set_weights:
        return set()
    return replaceable_weights(set_by_us.get(pool, ()), settings.pools[pool].weight)
