# Include this in each node's VCL, ahead of its own vcl_recv.
import std;

sub vcl_recv {
  # Only the router and the control plane know this node's token.
  if (!req.http.Ringway-Token || req.http.Ringway-Token != std.getenv("RINGWAY_SHARD_TOKEN")) {
    return (synth(403));
  }
  unset req.http.Ringway-Token;
  if (!req.http.X-Forwarded-Host) {
    return (synth(200)); # A health check.
  }
  set req.http.Host = req.http.X-Forwarded-Host;
  if (req.method == "PURGE") {
    return (purge);
  }
}
