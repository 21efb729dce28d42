"""The guesses for a topic, where a message has a key and labels may come on their own."""

from msgspec.structs import replace

from ocostream.errors import InputError
from ocostream.schema.names import KEY
from ocostream_connectors.advice import column_checks
from ocostream_connectors.advice.first_rows import FirstRows
from ocostream_connectors.advice.guesses import Guess, guess_roles


def guess_on_topic(events: FirstRows, labels: FirstRows | None) -> Guess:
    guess = guess_roles(events)
    columns, why, label_time = replace(guess.columns, keep=()), guess.why, guess.label_time
    has_unique_keys = KEY in events.as_sent.schema.names and column_checks.is_id(
        KEY, events.sample[KEY]
    )
    if labels is None:
        if columns.id is None and has_unique_keys:
            columns, why[KEY] = replace(columns, id=KEY), "differs in every message"
        return guess._replace(columns=columns)

    labels = labels.under(replace(labels.columns, date_format=columns.date_format))
    ignored = (name for name in events.features if name in columns.ignore)
    unique = (name for name in ignored if column_checks.is_id(name, events.sample[name]))
    ids = [*filter(None, [columns.id]), *unique]
    shared = [n for n in (*ids, *[KEY] * has_unique_keys) if n in labels.as_sent.schema.names]
    if not shared:
        raise InputError("labels come in messages of their own; name what joins them with --id")
    identifier, own = shared[0], [name for name in labels.features if name != shared[0]]
    why[identifier] = "is in both events and labels"
    times = (name for name in own if column_checks.is_any_time(name, labels.sample[name]))
    if (late := next(times, None) if columns.time else None) not in (None, columns.time):
        why[str(late)] = "is the time in the labels"
    extra = [name for name in own if name not in (*events.as_sent.schema.names, late)]
    why |= dict.fromkeys(extra, "comes only with the label")
    left_out = (*columns.ignore, *ids, *filter(None, [label_time]), *extra)
    ignore = tuple(dict.fromkeys(name for name in left_out if name not in (identifier, late)))
    return guess._replace(columns=replace(columns, id=identifier, ignore=ignore), label_time=late)
