from tests.fakes.ec2.cloud import FakeEc2

__all__ = ["FakeEc2"]
