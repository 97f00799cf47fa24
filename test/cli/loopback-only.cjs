// Preloaded into wrangler: records, and stops, any connection that would leave this machine.
const { appendFileSync } = require("node:fs");
const { Socket } = require("node:net");

const { connect } = Socket.prototype;
Socket.prototype.connect = function (...args) {
  const [options] = args.flat();
  const host = options.path ? "127.0.0.1" : (options.host ?? args[1]);
  appendFileSync(process.env.CONNECTIONS_FILE, `${host}\n`);
  if (host !== "127.0.0.1") throw new Error(`a connection to ${host} was stopped`);
  return connect.apply(this, args);
};
