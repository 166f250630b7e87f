"""Deploys each push to the default branch. Try it: hookgate send github push"""

import logging
import os
import re
import shlex
import subprocess

from hookgate import Event, Reject, Router

router = Router()
log = logging.getLogger(__name__)


# The key allows one deploy at a time for each repository, however many workers there are. Pushes
# can still arrive swapped: given a GitHub token, `@router.latest` gets the branch's current head.
@router.on("github", "push", key=lambda event: event.json["repository"]["full_name"], timeout=900)
def deploy(event: Event) -> None:
    push, repository = event.json, event.json["repository"]
    if push["ref"] != f"refs/heads/{repository.get('default_branch', 'main')}" or push.get(
        "deleted"
    ):
        return
    if not re.fullmatch(r"[0-9a-f]{40,64}", push["after"]):
        raise Reject("the push names no commit")  # a retry would not help

    command = os.environ.get("DEPLOY_COMMAND")
    if not command:
        log.info(
            "would deploy %s at %.7s; set DEPLOY_COMMAND", repository["full_name"], push["after"]
        )
        return
    # A failure raises, and so is retried. The sender's text goes in variables, never to a shell.
    variables = {"REPOSITORY": repository["full_name"], "COMMIT": push["after"]}
    subprocess.run(shlex.split(command), env=os.environ | variables, check=True)
