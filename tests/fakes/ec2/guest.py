"""What a new instance makes of its user data."""

import base64
import gzip
import subprocess

# A stand-in for curl that answers as IMDSv2 does: nothing without a token.
_CURL = """#!/bin/sh
case "$*" in
*"-X PUT -H X-aws-ec2-metadata-token-ttl-seconds:"*" http://169.254.169.254/latest/api/token") printf AQ-x==;;
*"-H X-aws-ec2-metadata-token:AQ-x== http://169.254.169.254/latest/meta-data/ami-launch-index")
    printf %s "$LAUNCH_INDEX";;
*) exit 22;;
esac
"""
SCRIPT = '#!/bin/sh\necho "{{node}}"\n'


def script_of(user_data):
    data = base64.b64decode(user_data)
    return (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode()


def output_of(script, index, folder):
    """Run a script with nothing on its PATH but the stand-in."""
    curl = folder / "guest-bin" / "curl"
    if not curl.exists():
        curl.parent.mkdir()
        curl.write_text(_CURL)
        curl.chmod(0o755)
    environment = {"PATH": str(curl.parent), "LAUNCH_INDEX": str(index)}
    done = subprocess.run(["/bin/sh"], input=script, env=environment, capture_output=True, text=True)
    return done.stdout.strip()
