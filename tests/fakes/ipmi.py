"""pyghmi's BMC on loopback. It serves one server, so each is a process: `python ipmi.py PORT [ON OFF]`."""

import json
import subprocess
import sys

PASSWORD = "open sesame"


class FakeBmc:
    """`on` and `off` are commands that it runs when it is switched."""

    def __init__(self, port, on=("true",), off=("true",)):
        self.port = port
        self._argv = [sys.executable, "-P", __file__, str(port), json.dumps(on), json.dumps(off)]

    def __enter__(self):
        self._process = subprocess.Popen(self._argv, stdout=subprocess.PIPE, text=True)
        assert self._process.stdout.readline() == "listening\n"
        return self

    def __exit__(self, *_):
        self.die()

    def die(self):
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()


def ipmi_settings(ports, password_file):
    """A `command` provider for BMCs at these ports, by node."""
    password_file.write_text(f"{PASSWORD}\n")
    power = ["ipmitool", "-I", "lanplus", "-C", "3", "-N", "2", "-R", "1", "-H", "127.0.0.1", "-p", "{port}"]
    power += ["-U", "admin", "-E", "chassis", "power"]
    return {
        "type": "command",
        "start": [*power, "on"],
        "stop": [*power, "soft"],
        "status": [*power, "status"],
        "secrets": {"IPMI_PASSWORD": {"file": str(password_file)}},
        "values": {node: {"port": str(port)} for node, port in ports.items()},
    }


def _serve(port, on, off):
    from pyghmi.ipmi.bmc import Bmc

    class Server(Bmc):
        state = "off"

        def get_power_state(self):
            return self.state

        def power_on(self):
            self.state = "on"
            subprocess.Popen(on)

        def power_off(self):
            self.state = "off"
            subprocess.Popen(off)

        power_shutdown = power_off

    server = Server({"admin": PASSWORD}, port=port, address="127.0.0.1")
    print("listening", flush=True)
    server.listen()


if __name__ == "__main__":
    _serve(*map(json.loads, sys.argv[1:]))
