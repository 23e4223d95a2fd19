"""Changes to an asset, as users may ask for them."""

import re
from typing import Annotated

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints

from crossfix.fusion_server.assets.registry import Asset
from crossfix.shared.errors import InputError
from crossfix.shared.reports.rows import MAX_TAG_LENGTH, is_valid_tag

MAX_TEXT_LENGTH = 200
MAX_KEY_LENGTH = 64
MAX_LABELS = 50
#: The columns of a spreadsheet of assets that are not labels.
OWN_COLUMNS = ("tag", "name", "kind")

#: The invisible joiners that emoji and Persian need are not among these.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def one_line(text: str) -> str:
    """Make one space of each run of white space, such as a line break in a cell or a pasted no-break space."""
    line = " ".join(text.split())
    if _CONTROL.search(line):
        raise ValueError("it must hold no control character")
    return line


def label_key(text: str) -> str:
    """Spell a label's key as a spreadsheet's header is read, to survive an export: "Next service" is next_service."""
    from crossfix.files.tables import plain_name  # It loads pyarrow, which most servers never need.

    key = plain_name(text)
    if not 0 < len(key) <= MAX_KEY_LENGTH or key in OWN_COLUMNS:
        raise ValueError(
            f"{text[:MAX_KEY_LENGTH]!r} cannot be a label's key: it needs a letter or digit, may have "
            f"{MAX_KEY_LENGTH} characters, and must be none of {', '.join(OWN_COLUMNS)}"
        )
    return key


def valid_tag(tag: str) -> str:
    """Return a tag's id, or refuse it."""
    if not is_valid_tag(tag):
        raise InputError(f"a tag's id is 1 to {MAX_TAG_LENGTH} printable characters")
    return tag


_Tag = Annotated[str, AfterValidator(valid_tag)]
_Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH), AfterValidator(one_line)]


class Edit(BaseModel):
    """What is left out stays as it is, and null or "" removes. That holds for each label too."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: _Text | None = None
    kind: _Text | None = None
    labels: dict[Annotated[str, AfterValidator(label_key)], _Text | None] = Field({}, max_length=2 * MAX_LABELS)

    def applied_to(self, tag: str, asset: Asset) -> Asset:
        """Return a tag's asset with these changes."""
        labels = {key: value for key, value in {**asset.labels, **self.labels}.items() if value}
        if len(labels) > MAX_LABELS:
            raise InputError(f"tag {tag!r} would have {len(labels)} labels, and may have {MAX_LABELS}")
        texts = {key: getattr(self, key) or None for key in self.model_fields_set & {"name", "kind"}}
        return asset._replace(**texts, labels=labels)


class Tagging(BaseModel):
    """The tag that an asset bears from some time on, by default from now. Null is none."""

    model_config = Edit.model_config

    tag: _Tag | None
    since: AwareDatetime | None = None

    @property
    def since_s(self) -> float | None:
        """That time in Unix seconds."""
        return self.since.timestamp() if self.since else None


class NewAsset(Edit, Tagging):
    """An asset's description, and its first tag."""

    tag: _Tag | None = None
