// Preloaded with `node --require`: every server listens on loopback, on a port the system picks.
const net = require("node:net");
const listen = net.Server.prototype.listen;
net.Server.prototype.listen = function (...args) {
  const callbacks = args.filter((arg) => typeof arg === "function");
  return listen.call(this, 0, "127.0.0.1", ...callbacks);
};
