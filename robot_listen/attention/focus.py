"""The one person whom the robot is talking with, known by their name, their voice or their place."""

from dataclasses import dataclass

from robot_listen.dsp.direction import same_place
from robot_listen.events import Final


@dataclass
class Focus:
    until_s: float  # speech that starts later is no longer for the robot
    voice: int | None = None
    person: str | None = None
    place_deg: float | None = None  # where they last spoke, in the room
    talker: int | None = None
    is_caller: bool = False  # they said a wake word, so their own speech prolongs it

    def is_of(self, final: Final, place_deg: float) -> bool:
        """The voice decides where both are known. Otherwise it is whoever stands in their place."""
        if self.person is not None and final.person is not None:
            return final.person == self.person
        if self.voice is not None and final.voice is not None:
            return final.voice == self.voice
        places_deg = [place_deg]
        if final.mirror_deg is not None:
            places_deg.append(place_deg + final.mirror_deg - final.azimuth_deg)
        is_there = self.place_deg is not None and any(same_place(deg, self.place_deg) for deg in places_deg)
        return is_there or final.talker == self.talker

    def follow(self, final: Final, place_deg: float) -> None:
        """`final` was theirs."""
        self.voice, self.person = final.voice or self.voice, final.person or self.person
        self.place_deg, self.talker = place_deg, final.talker
