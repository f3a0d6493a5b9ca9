"""Quick copies of a stream's state."""

from copy import copy
from typing import Self


class Forkable:
    """A copy gets copies of the attributes. What those hold must never change, since it is shared."""

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update({name: copy(held) for name, held in vars(self).items()})
        return twin
