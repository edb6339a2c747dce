"""Prints this machine's record on one line, for a job that checks its other nodes."""

import json

from perflab.hardware.record import detect

print(json.dumps(detect()), flush=True)
