"""Which node weights nodeops may overwrite. Any other weight is an administrator's."""

from nodeops.settings import Settings

_SLURMS_DEFAULT = 1


def replaceable_weights(set_by_us: tuple[int, ...], new: int) -> set[int]:
    return {_SLURMS_DEFAULT, *set_by_us} - {new}


def weights_to_replace(settings: Settings, pool: str, set_by_us: tuple[int, ...]) -> set[int]:
    """A node of the pool that has one of these is to get the pool's."""
    if not settings.policy.set_weights:
        return set()
    return replaceable_weights(set_by_us, settings.pools[pool].weight)
