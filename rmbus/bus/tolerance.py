"""Keeps a message with undecodable properties from ending its consumer's connection.

The broker forwards whatever a publisher sent. pamqp would raise, the connection would close, and the redelivery
would do the same again.

It changes pamqp for the whole process, so only rmbus's own programs install it. A client reads only what heads send.
"""

from pamqp import commands, decode, header

UNREADABLE = "rmbus.unreadable"  # Stands in as the `type` property of such a message.

_strict_unmarshal = header.ContentHeader.unmarshal


def _unmarshal(self: header.ContentHeader, data: bytes) -> None:
    try:
        _strict_unmarshal(self, data)
    except Exception:
        self.properties = commands.Basic.Properties(message_type=UNREADABLE)


def _short_string(value: bytes) -> tuple[int, str]:
    end = value[0] + 1
    return end, value[1:end].decode(errors="surrogateescape")


def install() -> None:
    header.ContentHeader.unmarshal = _unmarshal  # type: ignore[method-assign]
    decode.METHODS["shortstr"] = _short_string


def is_readable(properties: commands.Basic.Properties) -> bool:
    texts = (properties.correlation_id, properties.reply_to, properties.message_id, properties.user_id)
    try:
        "".join(filter(None, texts)).encode()
    except UnicodeEncodeError:
        return False
    return properties.message_type != UNREADABLE
