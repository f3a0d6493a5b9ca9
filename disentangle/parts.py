"""The parts of the model that can be switched off."""

from enum import StrEnum


class Part(StrEnum):
    """What training can leave out, to measure its worth."""

    INTENT = "intent"
    SPEAKER = "speaker"
    TIME = "time"
    TOPIC = "topic"
    ENTITY = "entity"
    MENTION = "mention"
    U2T = "u2t"
    JOINT = "joint"
    STATES = "states"
    MUTUAL = "mutual"
    TEACHER = "teacher"
    SAMPLING = "sampling"
