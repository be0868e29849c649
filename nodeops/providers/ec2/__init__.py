"""Amazon EC2."""

from nodeops.providers.ec2.provider import Ec2Provider

__all__ = ["Ec2Provider"]
