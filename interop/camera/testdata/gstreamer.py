"""Serves an MP4 file at rtsp://admin:secret@127.0.0.1:PORT/cam, with Digest, over TCP."""
import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtsp", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtsp, GstRtspServer

port, movie = sys.argv[1:]
Gst.init(None)

factory = GstRtspServer.RTSPMediaFactory()
factory.set_protocols(GstRtsp.RTSPLowerTrans.TCP)
factory.set_launch(f'( filesrc location="{movie}" ! qtdemux ! h264parse ! rtph264pay name=pay0 pt=97 )')
permissions = GstRtspServer.RTSPPermissions()
for permission in ("media.factory.access", "media.factory.construct"):
    permissions.add_permission_for_role("viewer", permission, True)
factory.set_permissions(permissions)

token = GstRtspServer.RTSPToken()
token.set_string("media.factory.role", "viewer")
auth = GstRtspServer.RTSPAuth()
auth.set_supported_methods(GstRtsp.RTSPAuthMethod.DIGEST)
auth.add_digest("admin", "secret", token)

server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
server.set_auth(auth)
server.get_mount_points().add_factory("/cam", factory)
server.connect("client-connected", lambda _, client: client.connect("new-session", lambda _, session: session.set_timeout(1)))
GLib.timeout_add(200, lambda: server.get_session_pool().cleanup() >= 0)
server.attach(None)
print("ready", flush=True)
GLib.MainLoop().run()
