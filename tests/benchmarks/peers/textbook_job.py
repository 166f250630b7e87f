"""Apart from the ingress, since `rq worker` imports it afresh for each job."""

import json


def parse(body):
    json.loads(body)
