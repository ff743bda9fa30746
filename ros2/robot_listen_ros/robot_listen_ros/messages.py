"""ROS messages for the listener's events. The axes are REP 103's: x ahead, y left, z up."""

import math

from builtin_interfaces.msg import Duration, Time
from diagnostic_msgs.msg import DiagnosticStatus, KeyValue
from geometry_msgs.msg import PoseStamped, Quaternion, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from robot_listen_ros.status import Event

ARROW_M = 1.0  # the distance is not known
LETTER_M = 0.12
BEARING_SHOWN_S, TEXT_SHOWN_S = 1, 4
LEVELS = {"listening": DiagnosticStatus.OK, "no_audio": DiagnosticStatus.ERROR}  # any other state warns


def header(seconds: float, frame_id: str) -> Header:
    sec, microseconds = divmod(max(0, round(seconds * 1e6)), 10**6)
    return Header(stamp=Time(sec=sec, nanosec=1000 * microseconds), frame_id=frame_id)


def direction(event: Event, stamped: Header) -> PoseStamped:
    """At the array's origin, with x toward the talker."""
    yaw, elevation = _angles(event)
    cos_yaw, sin_yaw = math.cos(yaw / 2), math.sin(yaw / 2)
    cos_pitch, sin_pitch = math.cos(elevation / 2), -math.sin(elevation / 2)  # a positive pitch looks down
    message = PoseStamped(header=stamped)
    message.pose.orientation = Quaternion(
        x=-sin_yaw * sin_pitch, y=cos_yaw * sin_pitch, z=sin_yaw * cos_pitch, w=cos_yaw * cos_pitch
    )
    return message


def markers(event: Event, pointing: PoseStamped) -> MarkerArray:
    """An arrow that is as solid as the bearing is sure, and a final's words at its tip."""
    words = event.get("text")
    lifetime = Duration(sec=TEXT_SHOWN_S if words else BEARING_SHOWN_S)
    shared = {"header": pointing.header, "id": event["talker"], "lifetime": lifetime}
    arrow = Marker(**shared, ns="direction", type=Marker.ARROW, pose=pointing.pose)
    arrow.scale = Vector3(x=ARROW_M, y=0.04, z=0.04)
    arrow.color = ColorRGBA(r=0.1, g=0.8, b=0.4, a=max(0.2, float(event["azimuth_confidence"])))
    if not words:
        return MarkerArray(markers=[arrow])
    label = Marker(**shared, ns="text", type=Marker.TEXT_VIEW_FACING, text=words)
    label.scale.z, label.color = LETTER_M, ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
    (yaw, elevation), tip = _angles(event), label.pose.position
    tip.x = ARROW_M * math.cos(yaw) * math.cos(elevation)
    tip.y = ARROW_M * math.sin(yaw) * math.cos(elevation)
    tip.z = ARROW_M * math.sin(elevation) + LETTER_M
    return MarkerArray(markers=[arrow, label])


def listener_diagnostic(health: Event, address: str) -> DiagnosticStatus:
    if not health:
        message = f"No listener is heard at {address}. Start `robot-listen live`, or check the keys."
        return DiagnosticStatus(level=DiagnosticStatus.ERROR, message=message)
    dropped = {f"dropped_{name}": count for name, count in health["dropped"].items()}
    return DiagnosticStatus(
        level=LEVELS.get(health["state"], DiagnosticStatus.WARN),
        message=" ".join(health["problems"]) or health["state"],
        values=_values({"state": health["state"], "lag_s": health["lag_s"], **dropped}),
    )


def bridge_diagnostic(problems: list[str], counts: dict[str, object]) -> DiagnosticStatus:
    level = DiagnosticStatus.WARN if problems else DiagnosticStatus.OK
    return DiagnosticStatus(level=level, message=" ".join(problems) or "ok", values=_values(counts))


def _values(values: dict[str, object]) -> list[KeyValue]:
    return [KeyValue(key=key, value=str(value)) for key, value in values.items()]


def _angles(event: Event) -> tuple[float, float]:
    return math.radians(event["azimuth_deg"]), math.radians(event.get("elevation_deg") or 0)
