"""The audit trail's page."""

from flask import Blueprint, render_template, request

from hookgate.console.context import SEARCH_SECONDS, actor, console
from hookgate.errors import ConfigError, HookgateError, StoreError
from hookgate.operating.auditing import ACTIONS, AuditFilter, find_changes
from hookgate.operating.tasks import list_tasks
from hookgate.operating.words import parse_span

_PAGE = 50

pages = Blueprint("audit", __name__)


@pages.get("/audit")
def index() -> tuple[str, int]:
    store, page, mistake = console().store, None, ""
    given = {name: request.args.get(name, "").strip() for name in AuditFilter.__struct_fields__}
    try:
        since, until = parse_span(given.pop("since"), given.pop("until"))
        wanted = AuditFilter(**given, since=since, until=until)
        after = request.args.get("after", type=int)
        page = find_changes(store, wanted, _PAGE, after, SEARCH_SECONDS)
    except StoreError, ConfigError:
        raise
    except HookgateError as error:  # shown beside the form, to be corrected there
        mistake = str(error)
    tasks = [task for task in list_tasks(store, actor()) if task.is_open]
    html = render_template("audit.html", page=page, mistake=mistake, actions=ACTIONS, tasks=tasks)
    return html, 400 if mistake else 200
