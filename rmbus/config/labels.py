"""A node's label, as people type it."""

PARTITION = "partition"  # A label that is given without a key is a value of this one.


def parse_label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    return (key.strip(), value.strip()) if equals else (PARTITION, key.strip())
