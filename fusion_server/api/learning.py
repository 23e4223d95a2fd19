"""What the site has learned from its traffic."""

from fastapi import APIRouter, Response
from typing_extensions import TypedDict

from crossfix.files.toml_rewrite import Values
from crossfix.fusion_server.api.common import View, json, problems
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.saving import Store
from crossfix.fusion_server.editing.store import ConflictError
from crossfix.radio.learned import Correction
from crossfix.shared.site.calibration import ErrorModel

router = APIRouter(tags=["learning"])


class AnchorLearning(TypedDict):
    """How an anchor differs from the site file."""

    id: str
    #: Null while held-out traffic agrees no better for one.
    correction: Correction | None
    #: The standard deviation of each number. It is 0 for what the anchor's measurements do not depend on, and the
    #: whole is null for an anchor that the sample has not heard.
    deviation: Correction | None
    #: By how much a gateway's levels are higher than the site file says. Null for any other anchor.
    gain_db: float | None


class Accuracy(TypedDict):
    """What one fit estimated."""

    time_s: float
    accuracy_m: float


class Learning(TypedDict):
    """All of it lies on top of the site file."""

    #: False with a model that was trained for this one site, and takes no corrections.
    enabled: bool
    #: Whether it outlasts a restart, which takes a history.
    stored: bool
    #: How many places it was learned from.
    places: int
    #: The mean horizontal error to expect of a single fix. It is estimated with no ground truth.
    accuracy_m: float | None
    #: The oldest first. Older ones are thinned out.
    accuracies: list[Accuracy]
    #: What all anchors share: a range = scale x true range + bias.
    range_bias_m: float
    range_scale: float
    error_model: ErrorModel
    anchors: list[AnchorLearning]


class Written(TypedDict):
    """The site file's new revision. Once it runs, POST /rollout/undo takes it back."""

    revision: str


@router.get("/learning", dependencies=needs("viewer", "site"), response_model=Learning)
def get_learning(server: View) -> Response:
    """Give each anchor's correction and how sure it is, and the site's estimated accuracy over time."""
    site, engine, knowledge, _ = server.learning.standing
    learned = knowledge.learned.to_json()
    anchors = [
        {
            "id": name,
            "correction": learned["corrections"].get(name),
            "deviation": learned["deviations"].get(name),
            "gain_db": learned["gains_db"].get(name),
        }
        for name in site.anchor_ids
    ]
    return json(
        {"enabled": engine.takes_corrections, "stored": server.history is not None}
        | {key: learned[key] for key in ("places", "accuracy_m", "range_bias_m", "range_scale", "error_model")}
        | {"accuracies": [each._asdict() for each in knowledge.estimates], "anchors": anchors}
    )


@router.post(
    "/learning/write",
    dependencies=needs("installer", "site"),
    response_model=Written,
    responses=problems(400, 403, 409),
)
def write_learning(server: View, store: Store) -> Response:
    """Save the corrections in the site file, as a new revision. Learning then goes on from that."""
    from crossfix.survey.calibration.site_file import put_fitted  # It brings all of `calibrate`, which is slow to load.

    site, engine, knowledge, _ = server.learning.standing
    fitted = knowledge.learned.applied(engine.site)
    if fitted.revision == engine.site.revision:
        raise ConflictError("the traffic has shown nothing that the site file does not say already")

    def change(values: Values) -> None:
        if store.checked(values).revision != site.revision:
            raise ConflictError("the site file has been changed, and the server does not run it yet; try again")
        put_fitted(values, site, fitted)

    saved = store.update(change, "Wrote in what the site has learned")
    return json(Written(revision=store.site_of(saved.values).revision))


@router.delete("/learning", dependencies=needs("installer", "site"), status_code=204, responses=problems(403, 503))
def reset_learning(server: View) -> None:
    """Drop all that was learned, and the sample of traffic. The site file stays as it is."""
    server.learning.reset()
