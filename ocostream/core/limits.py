"""The sizes to which numbers are held, so that no arithmetic on them overflows a 64-bit float."""

LARGEST_VALUE = 1e150  # a raw feature or a rate: its square is finite
LARGEST_INPUT = 1e100  # a setting, a gradient or a wealth: a long sum of its squares is finite
LARGEST_LABEL = 1e60  # a label or a prediction: its fourth power is finite
LARGEST_FACTOR = 1e30  # what multiplies a label: the product's square is still a finite input
LARGEST_WEIGHT = 1e12  # a sample weight, as a model takes it

MAX_PENDING = 1_000_000  # events that wait for their labels
MAX_ENTITIES = 1_000_000  # in a shard, unless its config says otherwise
BYTES_AN_ENTITY = 264  # its record, its key, its links and its share of the buckets
