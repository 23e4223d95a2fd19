"""Listing, changing and trying the rules for alerts. They are kept in the site file."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import APIRouter, HTTPException, Path, Request, Response
from pydantic import AfterValidator, RootModel, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from crossfix.files.toml_rewrite import Values
from crossfix.fusion_server.accounts.callers import Caller
from crossfix.fusion_server.alerts.preview import Preview, preview
from crossfix.fusion_server.api.common import View, json, problems
from crossfix.fusion_server.api.guard import Asker, AuditNote, needs
from crossfix.fusion_server.api.saving import Store
from crossfix.fusion_server.api.small_body import small_body, takes
from crossfix.fusion_server.audit.entries import Note
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.fusion_server.view import ServerView
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.site.alerts import BUILT_IN_RULES, AlertRule, with_built_in
from crossfix.shared.site.schema import explain

router = APIRouter(tags=["rules"])

#: A saved file is noticed, opened and told of within this time.
TAKE_UP_S = 10.0
RuleName = Annotated[str, Path(max_length=192, pattern=r"^[^\x00-\x1f]+$"), AfterValidator(lambda name: unquote(name))]
Rule = Annotated[AlertRule, small_body(AlertRule)]
_RULES = TypeAdapter(tuple[AlertRule, ...])
_CHANGES: dict[str, Any] = {"dependencies": needs("operator", "site"), "responses": problems(404, 409, 413, 503)}


class RuleChange(RootModel[dict[str, Any]]):
    """Some keys of a rule. Those that are left out stay, and null removes one."""


class RuleList(TypedDict):
    """The rules, built-in ones first. Those that `built_in` names can be changed or switched off, but not removed."""

    rules: list[AlertRule]
    built_in: list[str]


@router.get("/rules", dependencies=needs("viewer", "site"), response_model=RuleList)
def list_rules(request: Request, server: View, asker: Asker) -> Response:
    """List the rules for alerts, also those that are switched off."""
    rules = [rule for rule in _present(request, server).values() if _may_know(asker, rule)]
    built_in = [rule.name for rule in rules if (rule.name, rule.when) in [(r.name, r.when) for r in BUILT_IN_RULES]]
    return json({"rules": [rule.model_dump() for rule in rules], "built_in": built_in})


@router.post("/rules", status_code=201, response_model=AlertRule, openapi_extra=takes(AlertRule), **_CHANGES)
def add_rule(server: View, store: Store, asker: Asker, note: AuditNote, rule: Rule) -> Response:
    """Add a rule. It is in force within a second or so."""
    return json(_save(server, store, asker, note, None, lambda _: rule), 201)


@router.post(
    "/rules/preview",
    dependencies=needs("viewer", "live", audit=None),
    response_model=Preview,
    openapi_extra=takes(AlertRule),
    responses=problems(413),
)
def preview_rule(server: View, asker: Asker, rule: Rule) -> Response:
    """Say which tags a rule would be about, and which of them meet its condition now. Nothing is saved."""
    _check(rule, asker, {zone.name for zone in server.site.zones})
    latest, telemetry, refused = server.team.latest(), dict(server.telemetry.latest), list(server.gateways.refusals)
    return json(preview(rule, server.site, server.assets, latest, telemetry, refused, server.utc_s()))


@router.get("/rules/{name}", dependencies=needs("viewer", "site"), response_model=AlertRule, responses=problems(404))
def get_rule(request: Request, server: View, asker: Asker, name: RuleName) -> Response:
    """Give one rule."""
    return json(_find(_present(request, server), name, asker).model_dump())


@router.put("/rules/{name}", response_model=AlertRule, openapi_extra=takes(AlertRule), **_CHANGES)
def replace_rule(server: View, store: Store, asker: Asker, note: AuditNote, name: RuleName, rule: Rule) -> Response:
    """Replace a rule. Under another name, its open alerts are cleared."""
    return json(_save(server, store, asker, note, name, lambda _: rule))


@router.patch("/rules/{name}", response_model=AlertRule, openapi_extra=takes(RuleChange), **_CHANGES)
def change_rule(
    server: View,
    store: Store,
    asker: Asker,
    note: AuditNote,
    name: RuleName,
    change: Annotated[RuleChange, small_body(RuleChange)],
) -> Response:
    """Change some keys of a rule, as in `{"enabled": false}`."""

    def changed(before: AlertRule | None) -> AlertRule:
        keys = (before.model_dump(exclude_defaults=True) if before else {}) | change.root
        try:
            return AlertRule.model_validate({key: value for key, value in keys.items() if value is not None})
        except ValidationError as error:
            raise InputError(explain(error)) from error

    return json(_save(server, store, asker, note, name, changed))


@router.delete("/rules/{name}", status_code=204, **_CHANGES)
def remove_rule(server: View, store: Store, asker: Asker, note: AuditNote, name: RuleName) -> None:
    """Remove a rule, which clears its alerts. A built-in one that was changed goes back to what it was."""
    _save(server, store, asker, note, name, lambda _: None)


def _present(request: Request, server: ServerView) -> dict[str, AlertRule]:
    """Return the rules by name. They come from the file, so that a change shows at once, unless that is refused."""
    store: SiteStore | None = getattr(request.app.state, "site_store", None)
    if store and not server.refusal:
        with suppress(InputError):
            return _in_file(store.read().values)
    return with_built_in(server.site.alerts)


def _in_file(values: Values) -> dict[str, AlertRule]:
    try:
        return with_built_in(_RULES.validate_python(values.get("alerts", ())))
    except ValidationError as error:
        raise InputError(f"the site file must be mended first: alerts {explain(error)}") from error


def _may_know(asker: Caller, rule: AlertRule) -> bool:
    """Whether a rule is about no kind of asset that is hidden from someone."""
    return asker.sees(rule.kind) and (rule.distance_m is None or asker.sees(rule.other_kind))


def _find(rules: dict[str, AlertRule], name: str, asker: Caller) -> AlertRule:
    if name not in rules or not _may_know(asker, rules[name]):
        raise HTTPException(404, "there is no such rule")
    return rules[name]


def _check(rule: AlertRule, asker: Caller, zones: set[str]) -> None:
    if not _may_know(asker, rule):
        kinds = ", ".join(sorted(asker.kinds or ()))
        raise HTTPException(403, f"your account is limited to some kinds of asset, so its rules must name one: {kinds}")
    for place in rule.places:
        if place is not None and place not in zones:
            raise InputError(f"unknown zone {place!r}; {suggest(place, zones)}")


def _save(
    server: ServerView,
    store: SiteStore,
    asker: Caller,
    note: Note,
    name: str | None,
    make: Callable[[AlertRule | None], AlertRule | None],
) -> dict[str, Any] | None:
    """Put what `make` gives in the place of the rule of some name, or with no name add it. Return its keys."""
    made: list[AlertRule] = []

    def change(values: Values) -> None:
        rules, entries = _in_file(values), values.setdefault("alerts", [])
        before = None if name is None else _find(rules, name, asker)
        index = next((n for n, entry in enumerate(entries) if entry["name"] == name), len(entries))
        after = make(before)
        if before and index == len(entries) and (after is None or (after.name, after.when) != (name, before.when)):
            raise HTTPException(409, "a built-in rule keeps its name and `when`, and cannot be removed: switch it off")
        if after:
            _check(after, asker, {zone.get("name") for zone in values.get("zones", ())})
            if after.name != name and after.name in rules:
                raise HTTPException(409, f"another rule has the name {after.name!r}")
            made.append(after)
        entries[index : index + 1] = [rule.model_dump(mode="json", exclude_defaults=True) for rule in made]
        if not entries:
            del values["alerts"]
        note.detail = f"{_deed(before, after)} the rule {name or made[0].name}"

    before = server.team.leaders_revision
    saved = store.update(change, "Changed among the rules")
    if before not in (None, store.site_of(saved.values).revision):
        _await_judge(server, before)
    return made[0].model_dump() if made else None


def _await_judge(server: ServerView, revision: str | None) -> None:
    """Wait for the server that judges to leave a revision. If it reads another copy of the file, it never will."""
    until_s = time.monotonic() + TAKE_UP_S
    while server.team.leaders_revision == revision:
        if time.monotonic() > until_s:
            raise HTTPException(
                503,
                "this is saved in this server's site file, but is not in force: the server of partition 0 judges the "
                f"alerts, and has not taken it up in {TAKE_UP_S:g} s. If it reads another file, change that",
            )
        time.sleep(0.1)


def _deed(before: AlertRule | None, after: AlertRule | None) -> str:
    if before is None or after is None:
        return "removed" if before else "added"
    return "changed" if before.enabled == after.enabled else "switched on" if after.enabled else "switched off"
