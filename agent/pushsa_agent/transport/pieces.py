"""Cutting a parcel to fit datagrams, and putting it together again.

Few parcels of many packets would arrive whole. But a parcel is sent again unchanged, so its pieces
are gathered over several rounds, and each has to arrive only once.
"""

from pushsa_agent.protocol.messages import Message, Parcel

PIECE_BYTES = 1024  # with all its headers, within the 1,280 that tunnels carry unfragmented
MAX_PIECES = 64  # a larger burst would overflow a socket's default buffer


def cut(message: Message) -> list[Message]:
    """The pieces, or none if the message is too large for datagrams."""
    if not isinstance(message, Parcel) or len(message.values) <= PIECE_BYTES:
        return [message]
    starts = range(0, len(message.values), PIECE_BYTES)
    if len(starts) > MAX_PIECES:
        return []
    return [message._replace(values=message.values[at : at + PIECE_BYTES]) for at in starts]


class Assembly:
    """The pieces so far of one sender's newest parcel. An arc carries only one at a time."""

    def __init__(self) -> None:
        self._parcel = 0, 0, 0  # its epoch, number and count of pieces
        self._pieces: dict[int, bytes] = {}

    def add(self, index: int, count: int, piece: Message) -> Message | None:
        """The whole message, if this completes it."""
        if count == 1:
            return piece
        if not isinstance(piece, Parcel) or not index < count <= MAX_PIECES:
            return None
        if (parcel := (piece.epoch, piece.number, count)) < self._parcel:
            return None
        if parcel > self._parcel:
            self._parcel, self._pieces = parcel, {}
        self._pieces[index] = piece.values
        if len(self._pieces) < count:
            return None
        return piece._replace(values=b"".join(map(self._pieces.pop, range(count))))
