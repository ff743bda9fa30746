"""Events as plain lines of text."""

from robot_listen.events import AnyEvent, Attended, Final, Health, SpeechStart, StopWord, Wake
from robot_listen.plain import plain


def describe(health: Health) -> str:
    """The state, what limits it, and the problems. It holds no number that changes by itself."""
    notes = [health.preparing] if health.preparing else []
    notes += ["muted while the robot speaks"] if health.muted_s else []
    notes += [f"ignoring {ignored(health)} deg"] if health.ignored_sectors_deg else []
    state = f"{health.state} ({'; '.join(notes)})" if notes else health.state
    return plain(f"{state}: {' '.join(health.problems)}" if health.problems else state)


def ignored(health: Health) -> str:
    return ", ".join(f"{start:.0f} to {stop:.0f}" for start, stop in health.ignored_sectors_deg)


def degrees(azimuth_deg: float) -> int:
    return round(azimuth_deg) % 360


def name_of(who: Final | Attended) -> str:
    return plain(who.person) if who.person else f"voice {who.voice}" if who.voice else ""


def words(final: Final) -> str:
    if final.status == "ok":
        return plain(final.text)
    status, rejection = f"({final.status})".replace("_", " "), final.rejection
    if rejection is None or final.status == "not_transcribed":
        return status
    withheld = f': "{rejection.text}"' if rejection.text else ""
    return plain(f"{status} {rejection.reason.replace('_', ' ')}{withheld}")


def format_intent(final: Final) -> str:
    slots = ", ".join(f"{name}={value}" for name, value in (final.slots or {}).items())
    return plain(f"{final.intent}({slots}) {final.intent_confidence or 0:.0%}")


class Lines:
    """A line for each start of speech, each final and each change of health."""

    def __init__(self) -> None:
        self._health = ""

    def line(self, event: AnyEvent) -> str | None:
        if isinstance(event, SpeechStart | Final):
            clip = f"{plain(event.audio)} " if event.audio else ""
            said = words(event) if isinstance(event, Final) else "..."
            who = f"talker {event.talker}  {degrees(event.azimuth_deg):3} deg"
            if isinstance(event, Final):
                who += f"  {name}:" if (name := name_of(event)) else ""
                said += f"  -> {format_intent(event)}" if event.intent else ""
                said += "  (not to the robot)" * (event.addressed is False and bool(event.text))
            return f"{clip}{event.start:7.1f} s  {who}  {said}"
        if isinstance(event, Wake):
            return f"{event.at:7.1f} s  called from {degrees(event.azimuth_deg)} deg: {plain(event.word)}"
        if isinstance(event, StopWord):
            return f"{event.at:7.1f} s  STOP from {degrees(event.azimuth_deg)} deg: {plain(event.word)}"
        if isinstance(event, Health) and describe(event) != self._health:
            self._health = describe(event)
            return self._health
        return None
