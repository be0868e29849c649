"""kombu's transport for Redis Sentinel, with the store's way of finding and following the primary."""

from functools import cache

from kombu.transport import redis as kombu_redis
from redis.sentinel import SentinelConnectionPool

import celeryconfig
from nodeops.formats.sentinel_url import SentinelUrl
from nodeops.store.sentinel import PrimaryConnection, PrimaryTlsConnection, Sentinels
from tasks import transport


@cache
def _sentinels() -> Sentinels:
    return Sentinels(SentinelUrl(celeryconfig.settings.redis_address))


class Channel(transport.Channel, kombu_redis.SentinelChannel):
    connection_class = PrimaryConnection
    connection_class_ssl = PrimaryTlsConnection  # type: ignore[assignment]

    def _sentinel_managed_pool(self, asynchronous: bool = False) -> SentinelConnectionPool:
        return _sentinels().pool(self._connparams(asynchronous))  # type: ignore[no-untyped-call]


class Transport(kombu_redis.SentinelTransport):
    Channel = Channel
